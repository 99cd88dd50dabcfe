"""Timeouts and exponential backoff."""

from dataclasses import dataclass

lazy import tenacity


@dataclass(frozen=True, kw_only=True)
class RetryPolicy:
    """All durations are in seconds.

    Attributes:
        request_timeout: The limit for one attempt.
        initial_delay: The first delay between attempts, which then doubles up to `max_delay`.
        rate_limit_delay: The first delay after a rate limit that states no reset time.
        account_timeout: How long a request about one account is retried before others are tried.
        outage_timeout: How long a failing source is retried before the crawl stops.
    """

    request_timeout: float = 30
    initial_delay: float = 0.5
    max_delay: float = 120
    rate_limit_delay: float = 60
    account_timeout: float = 120
    outage_timeout: float = 3600

    def create_backoff(self) -> tenacity.wait.wait_base:
        """Return an exponential wait strategy with jitter."""
        exponential = tenacity.wait_exponential(self.initial_delay, max=self.max_delay)
        return exponential + tenacity.wait_random(0, self.initial_delay)


LOOPBACK_RETRY_POLICY = RetryPolicy(
    initial_delay=0.02, max_delay=5, rate_limit_delay=0.05, account_timeout=0.5, outage_timeout=60
)

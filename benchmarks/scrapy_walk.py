"""The product's walk over the mock's plain dialect, as a Scrapy spider with a JSON-lines feed.

Usage: python -m benchmarks.scrapy_walk URL START STEPS CHAINS FEED.
It prints the seconds that the crawl took, by the clock and of CPU.
"""

import sys
import time
from urllib.parse import urlencode

import scrapy
from scrapy.crawler import CrawlerProcess

from adjustedwalk.estimation.designs.random_walk.transitions import Chain, Step


class WalkSpider(scrapy.Spider):
    """Yields one item for each account fetched, with the profiles that are new, and one for each step."""

    name = "walk"

    def __init__(self, url, first, steps, chains):
        super().__init__()
        self.url, self.first, self.steps_per_chain = url, first, steps // chains
        self.lists, self.seen = {}, set()
        self.waiting = {first: [Chain(Step(number, 0, first), seed=0) for number in range(chains)]}

    async def start(self):
        self.started_at = time.perf_counter(), time.process_time()
        yield self.request_page(self.first, [])

    def request_page(self, account, entries, **cursor):
        url = f"{self.url}/neighbours?{urlencode({'id': account, **cursor})}"
        return scrapy.Request(url, cb_kwargs={"entries": entries}, dont_filter=True)

    def parse(self, response, entries):
        body = response.json()
        account = body["account"]["id"]
        entries += body["neighbours"]
        if body["cursor"]:
            yield self.request_page(account, entries, cursor=body["cursor"])
            return
        self.lists[account] = sorted(entry["id"] for entry in entries)
        new = [entry for entry in entries if entry["id"] not in self.seen]
        self.seen.update(self.lists[account])
        yield {"id": account, "list": self.lists[account], "profiles": new}
        for chain in self.waiting.pop(account):
            yield from self.walk(chain)

    def walk(self, chain):
        """Advance until the chain reaches an account whose list is not yet known."""
        while (current := chain.last.account) in self.lists:
            yield {"chain": chain.last.chain, "step": chain.last.number, "id": current}
            if chain.last.number + 1 == self.steps_per_chain:
                return
            chain.take_step(chain.propose_entry(self.lists[current]))
        if current not in self.waiting:
            self.waiting[current] = [chain]
            yield self.request_page(current, [])
        else:
            self.waiting[current].append(chain)

    def closed(self, reason):
        print(time.perf_counter() - self.started_at[0], time.process_time() - self.started_at[1])


def main():
    url, first, steps, chains, feed = sys.argv[1:]
    settings = {
        "FEEDS": {feed: {"format": "jsonlines", "overwrite": True}},
        "LOG_LEVEL": "ERROR",
        "COOKIES_ENABLED": False,
        "HTTPPROXY_ENABLED": False,
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        "DOWNLOAD_DELAY": 0,
        "CONCURRENT_REQUESTS": 64,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 64,
    }
    process = CrawlerProcess(settings)
    process.crawl(WalkSpider, url=url, first=first, steps=int(steps), chains=int(chains))
    process.start()


if __name__ == "__main__":
    main()

"""Exceptions of data collection and storage."""

from adjustedwalk.estimation.errors import AdjustedWalkError


class SourceError(AdjustedWalkError):
    """The source cannot be read at present. It is no evidence about an account, so none is closed."""

    code = "source_error"


class StoreError(AdjustedWalkError):
    """The study cannot be opened, read or written."""

    code = "store_error"


class StopCrawl(Exception):
    """Ends a crawl normally. The message is the reason, such as "the request budget is spent"."""

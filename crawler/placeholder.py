"""Placeholder ids of erased accounts."""

import hashlib

PLACEHOLDER_PREFIX = "forgotten:"


def make_placeholder(account_id: str) -> str:
    """Return a one-way digest of `account_id`, by which a crawl recognizes the account and skips it."""
    return (
        PLACEHOLDER_PREFIX
        + hashlib.blake2b(account_id.encode(), digest_size=12, person=b"forgotten").hexdigest()
    )


def is_placeholder(account_id: str) -> bool:
    return account_id.startswith(PLACEHOLDER_PREFIX)

"""Words for messages."""


def format_count(count: float, noun: str) -> str:
    """Such as "1 account" or "2,000 accounts"."""
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"

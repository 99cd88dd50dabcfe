"""The fixture's network, defined arithmetically so that it is independent of library versions."""

from adjustedwalk.crawler import Account, Listing, Source

SIZE = 101


def get_group(account_id):
    return "low" if int(account_id) < 40 else "high"


def list_follows(node):
    mutual = [(node + offset) % SIZE for offset in (-17, -2, -1, 1, 2, 17)]
    return mutual if node % 3 else [*mutual, (node + 40) % SIZE]


def make_account(node):
    if node == 50:
        return Account("50", closed="private")
    text = f"{get_group(node) if node % 5 else 'plain'} café"
    return Account(
        str(node), {"handle": f"account-{node}", "text": text, "followers": node, "bot": node % 9 == 0}
    )


class RingSource(Source):
    async def fetch(self, account_id):
        node = int(account_id)
        return Listing(
            make_account(node), [make_account(other) for other in list_follows(node)], confirmed=False
        )

    async def check_ties(self, account_id, other_ids):
        return [int(account_id) in list_follows(int(other)) for other in other_ids]

"""The graph schema of a study: constraints, and the names and values of properties.

User-supplied text, including property names, is passed only as query parameters.
"""

from functools import lru_cache
from typing import Any

from ...models import StoredAccount
from ..documents import encode_record

type Statement = tuple[str, dict[str, Any]]

UNIQUE_KEYS = {
    "Study": ("study",),
    "Account": ("study", "serial"),
    "Batch": ("study", "number"),
    "Document": ("study", "name"),
    "Variable": ("study", "name"),
}
SCHEMA = (
    *(
        f"CREATE CONSTRAINT adjustedwalk_{label.lower()} IF NOT EXISTS FOR (n:{label}) "
        f"REQUIRE ({', '.join(f'n.{key}' for key in keys)}) IS UNIQUE"
        for label, keys in UNIQUE_KEYS.items()
    ),
    "CREATE INDEX adjustedwalk_closed IF NOT EXISTS FOR (n:Account) ON (n.study, n.closedInBatch)",
    "CREATE INDEX adjustedwalk_id IF NOT EXISTS FOR (n:Account) ON (n.id)",
    "CALL db.awaitIndex('adjustedwalk_closed')",
)
DELETE_STUDY = (
    *(
        f"MATCH (:{label} {{study: $study}})-[r]->() CALL (r) {{ DELETE r }} IN TRANSACTIONS OF 20000 ROWS"
        for label in ("Variable", "Account")
    ),
    *(
        f"MATCH (n:{label} {{study: $study}}) CALL (n) {{ DETACH DELETE n }} IN TRANSACTIONS OF 5000 ROWS"
        for label in ("Scores", *reversed(UNIQUE_KEYS))
    ),
)
"""Deletes a study in small transactions, the Study node last."""

_RESERVED_KEYS = ("study", "serial", "id", "profile", "closed", "closedInBatch", "listLength")

STEP_WEIGHT = "1.0 / nullIf(b.listLength, 0)"
"""The weight of a step that ends at the account `b`, after the burn-in."""


def make_property_key(prefix: str, name: str) -> str:
    """Return the property key PREFIX:NAME, escaping the null character, which Neo4j rejects."""
    return f"{prefix}:{name.replace('%', '%25').replace(chr(0), '%00')}"


@lru_cache(maxsize=4096)
def make_field_key(name: str) -> str:
    """Return the property key of a profile field, prefixed if it could collide with a reserved key."""
    is_unreserved = name and name not in _RESERVED_KEYS and ":" not in name and "\0" not in name
    return name if is_unreserved else make_property_key("field", name)


def build_account_properties(study: str, account: StoredAccount, batch_number: int) -> dict[str, object]:
    """Return the node's properties. `profile` repeats the fields as JSON, which preserves their order."""
    profile = encode_record(account.profile).decode()
    fixed = {"study": study, "serial": account.serial, "id": account.id, "profile": profile}
    return fixed | build_field_properties(account, batch_number)


def build_field_properties(account: StoredAccount, batch_number: int) -> dict[str, object]:
    properties: dict[str, object] = {
        make_field_key(name): str(value) if isinstance(value, int) and value.bit_length() > 63 else value
        for name, value in account.profile.items()
    }
    if account.closed is not None:
        properties |= {"closed": account.closed, "closedInBatch": batch_number}
    return properties

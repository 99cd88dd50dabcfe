"""Conversion between typed records and a store's JSON documents."""

import base64
from typing import Any

import msgspec
import numpy as np

from ..models import FrameExtent, Progress, Settings, StoredRound
from .errors import make_damage_error, make_not_found_error
lazy from .base import Store

SETTINGS = "settings"
PROGRESS = "progress"
FRAME = "frame"
ACCOUNT_COUNTS = "account_counts"


def encode_record(record: object) -> bytes:
    """Return the JSON of a struct or dataclass, whose fields may be arrays."""
    return _ENCODER.encode(record)


def save_record(store: Store, name: str, record: object) -> None:
    """Store `record` as the document `name`."""
    store.write_document(name, encode_record(record))


def load_record[Record](store: Store, name: str, record_type: type[Record]) -> Record | None:
    """Return the document `name` as `record_type`, or None if absent. Raise `StoreError` if invalid."""
    body = store.read_document(name)
    try:
        return None if body is None else msgspec.json.decode(body, type=record_type, dec_hook=_decode_array)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise make_damage_error(store.location, f"the document {name!r} is invalid ({error})") from error


def load_settings(store: Store) -> Settings:
    """Return the study's settings. Raise `StoreError` if the study does not exist."""
    settings = load_record(store, SETTINGS, Settings) if store.exists() else None
    if settings is None:
        raise make_not_found_error(store.location)
    return settings


def load_progress(store: Store) -> Progress:
    """Return the crawl's totals, which are zero before the first batch."""
    return load_record(store, PROGRESS, Progress) or Progress()


def load_frame_extent(store: Store) -> FrameExtent:
    """Return the extent of a uniform sample's frame. Raise `StoreError` if it is missing."""
    if (extent := load_record(store, FRAME, FrameExtent)) is None:
        raise make_damage_error(store.location, f"the document {FRAME!r} is missing")
    return extent


def decode_rounds(lines: bytes) -> list[StoredRound]:
    return msgspec.json.Decoder(StoredRound, dec_hook=_decode_array).decode_lines(lines)


def _encode_array(value: Any) -> object:
    if isinstance(value, np.generic):
        return value.item()
    return {"dtype": value.dtype.str, "shape": value.shape, "data": value.tobytes()}


def _decode_array(_type: type, value: Any) -> object:
    return np.frombuffer(base64.b64decode(value["data"]), dtype=value["dtype"]).reshape(value["shape"])


_ENCODER = msgspec.json.Encoder(enc_hook=_encode_array)

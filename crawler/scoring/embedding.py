"""Computing a study's sentence embeddings with sentence-transformers, and reading them from the cache."""

import math
import os
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from itertools import batched
from typing import Any

import numpy as np
lazy from joblib import Parallel, delayed
lazy from sentence_transformers import SentenceTransformer
lazy from transformers.utils.logging import disable_progress_bar

from adjustedwalk.estimation.arrays import Floats
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.messages import format_count
lazy from adjustedwalk.estimation.classification.embeddings import Embeddings

from ..io.paths import expand_user_path
from ..labelling.records import Variable
from ..storage.model_cache import CHUNK_ROWS, NO_ACCOUNT, ModelCache
from ..storage.snapshot import Snapshot
from .model_inputs import ScoringListener, select_text_fields, write_open_outputs

MAX_TOKENS = 128
_PROBE_TEXT = "A fixed text, whose embedding identifies the weights."
_MIN_PROBE_SIMILARITY = 0.999
"""Rounding to 16 bits and a change of device stay well above this."""


def resolve_model_name(name: str | os.PathLike[str]) -> str:
    """Return a directory as an absolute path, so that it is found from anywhere, or else the hub name."""
    if not (name := os.fspath(name).strip()):
        message = "`embedding_model` is empty; expected a sentence-transformers model or a directory."
        raise InputError(message, code="invalid_embedding_model", parameter="embedding_model", value=name)
    path = expand_user_path(name)
    return str(path.resolve()) if path.is_dir() else name


def update_embeddings(
    snapshot: Snapshot,
    variable: Variable,
    model_name: str,
    count: int,
    *,
    download: bool,
    jobs: int | None = None,
    listener: ScoringListener,
) -> None:
    """Cache the missing embeddings of the groups and of the `count` most important accounts.

    The model is loaded only if one is missing. An interrupted call keeps every finished chunk.

    Raises:
        InputError: The `embeddings` extra is not installed, or the model cannot be loaded.
    """
    store, cache = snapshot.store, _open_cache(snapshot, model_name)
    inputs = [(NO_ACCOUNT, text) for text in (_PROBE_TEXT, *_format_meanings(variable))]
    inputs += [
        (serial, "\n".join(row.values())) for serial, row in select_text_fields(snapshot, count).items()
    ]
    if not cache.find_missing(inputs):
        return
    (probe,), cached_probe = _embed_texts(model_name, [_PROBE_TEXT], download), cache.get_output(*inputs[0])
    if cached_probe is not None and (
        cached_probe.shape != probe.shape or cached_probe @ probe < _MIN_PROBE_SIMILARITY
    ):
        listener.message(f"The weights of {model_name} have changed, so its embeddings are computed again.")
        cache.clear()
    missing = cache.find_missing(inputs)
    total_count = sum(serial != NO_ACCOUNT for serial, _ in missing)
    title = f"Embedding {format_count(total_count, 'profile')}"
    chunks = list(batched(missing, CHUNK_ROWS, strict=False))
    results = Parallel(jobs, return_as="generator")(
        delayed(_embed_texts)(model_name, [text for _, text in chunk], download) for chunk in chunks
    )
    listener.progress(title, done_count := 0, total_count)
    for chunk, vectors in zip(chunks, results, strict=True):
        write_open_outputs(store, cache, dict(zip(chunk, vectors, strict=True)))
        done_count += sum(serial != NO_ACCOUNT for serial, _ in chunk)
        listener.progress(title, done_count, total_count)


def load_embeddings(snapshot: Snapshot, variable: Variable, model_name: str) -> Embeddings | None:
    """Return the cached embeddings, or None if no account has one. An uncached meaning is a zero vector."""
    cache = _open_cache(snapshot, model_name)
    accounts, vectors = cache.get_account_outputs(snapshot.design.node_count)
    if not len(accounts):
        return None
    meanings = np.zeros((len(variable.groups), vectors.shape[1]))
    for index, text in enumerate(_format_meanings(variable)):
        if (vector := cache.get_output(NO_ACCOUNT, text)) is not None:
            meanings[index] = vector
    return Embeddings(accounts, vectors, meanings)


@lru_cache(maxsize=1)
def load_encoder(model_name: str, download: bool) -> Any:
    """Load a model once in each process. Code that comes with the model is never run."""
    if find_spec("sentence_transformers") is None:
        raise InputError(
            "`embedding_model` needs sentence-transformers. Install it with: "
            "pip install 'adjustedwalk[embeddings]'",
            code="missing_extra",
            parameter="embedding_model",
            value=model_name,
        )
    try:
        disable_progress_bar()
        encoder = SentenceTransformer(
            model_name,
            trust_remote_code=False,
            local_files_only=not download,
            # Most processors emulate the 16-bit types in which some models are published, which is slow.
            model_kwargs={"dtype": "float32"},
        )
    except Exception as error:  # The hub, tokenizer and weight loaders share no exception class.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"`embedding_model` {model_name!r} could not be loaded; expected a sentence-transformers model "
            f"or its directory, without custom code. Check the name and the connection. ({cause})",
            code="invalid_embedding_model",
            parameter="embedding_model",
            value=model_name,
        ) from error
    # A static model has no limit to set, and its time does not grow quadratically.
    if MAX_TOKENS < (encoder.max_seq_length or 0) < math.inf:
        encoder.max_seq_length = MAX_TOKENS
    return encoder


def _embed_texts(model_name: str, texts: Sequence[str], download: bool) -> Floats:
    encoder = load_encoder(model_name, download)
    return np.asarray(encoder.encode(texts, normalize_embeddings=True, show_progress_bar=False), np.float32)


def _format_meanings(variable: Variable) -> list[str]:
    meanings = variable.codebook.meanings
    return [f"{group}: {meanings[group]}" if meanings.get(group) else group for group in variable.groups]


def _open_cache(snapshot: Snapshot, model_name: str) -> ModelCache:
    return ModelCache(snapshot.store, f"embedding {model_name}")

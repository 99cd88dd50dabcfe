"""Ten two-group tasks on real short texts, with codebook meanings and cached sentence embeddings.

The texts are Facebook page names (ADJUSTEDWALK_DATA) and Debian package descriptions (`apt-cache`).
They are cached with their embeddings in the directory that ADJUSTEDWALK_TEXT_CACHE names, or in .cache/texts.
"""

import os
import subprocess
from dataclasses import dataclass
from email.parser import HeaderParser
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
lazy from sentence_transformers import SentenceTransformer

MODEL_NAME = "sentence-transformers/all-MiniLM-L6-v2"
CORPUS_SIZE = 6_000
OTHER_MEANINGS = {"facebook": "any other page", "debian": "any other software package"}
# Task name: corpus, and the codebook meaning of the group. The meanings were written before any run.
TUNING_TASKS = {
    "politician": ("facebook", "a politician or a candidate for office"),
    "tvshow": ("facebook", "a television show or series"),
    "games": ("debian", "a game, or data for a game"),
    "science": ("debian", "software for scientific research, such as biology, chemistry or astronomy"),
    "net": ("debian", "a network server, client or tool"),
}
HELD_OUT_TASKS = {
    "government": ("facebook", "a government agency, ministry, embassy or military unit"),
    "company": ("facebook", "a company or a commercial brand"),
    "admin": ("debian", "a tool for system administration"),
    "sound": ("debian", "software to play, record or edit audio and music"),
    "doc": ("debian", "documentation or a manual"),
}
TASKS = TUNING_TASKS | HELD_OUT_TASKS

_disk_cache = joblib.Memory(os.environ.get("ADJUSTEDWALK_TEXT_CACHE", ".cache/texts"), verbose=0).cache


@dataclass(frozen=True, eq=False)
class TextTask:
    name: str
    profiles: pd.DataFrame
    """One column, `text`."""
    codes: np.ndarray
    """0 for a member of the group, and 1 for any other text."""
    codebook: dict[str, str]
    embeddings: np.ndarray
    """Unit rows, shape (texts, dimensions)."""
    meaning_embeddings: np.ndarray
    """Unit rows, shape (2, dimensions), in the order of `codebook`."""


def load_task(name, model_name=MODEL_NAME, text_count=CORPUS_SIZE):
    corpus_name, meaning = TASKS[name]
    corpus = load_corpus(corpus_name)[:text_count]
    codebook = {name: meaning, "other": OTHER_MEANINGS[corpus_name]}
    return TextTask(
        name,
        corpus[["text"]],
        (corpus["group"] != name).to_numpy(dtype=np.int64),
        codebook,
        embed_texts(corpus["text"].tolist(), model_name),
        embed_texts([f"{group}: {meaning}" for group, meaning in codebook.items()], model_name),
    )


@cache
@_disk_cache
def load_corpus(name):
    """Return a simple random sample of the corpus, with the columns `text` and `group`."""
    if name == "facebook":
        nodes = pd.read_csv(Path(os.environ["ADJUSTEDWALK_DATA"], "facebook-pages", "nodes.csv"))
        corpus = pd.DataFrame({"text": nodes["name"].fillna(""), "group": nodes["group"]})
    else:
        index = subprocess.run(["apt-cache", "dumpavail"], capture_output=True, text=True, check=True).stdout
        packages = map(HeaderParser().parsestr, index.strip().split("\n\n"))
        rows = [
            (f"{row['Package']}: {row['Description'].splitlines()[0]}", row["Section"]) for row in packages
        ]
        corpus = pd.DataFrame(sorted(rows), columns=["text", "group"])
    return corpus.sample(CORPUS_SIZE, random_state=0, ignore_index=True)


@_disk_cache
def embed_texts(texts, model_name=MODEL_NAME):
    return _load_model(model_name).encode(texts, normalize_embeddings=True)


@cache
def _load_model(model_name):
    return SentenceTransformer(model_name, device="cpu").float()

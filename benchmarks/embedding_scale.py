"""CPU time and peak memory until a study with a million listed profiles is ready to label.

With --embedded-texts N, the model embeds N texts only. Their vectors stand in for the others, and the model's
time is extrapolated; every other step runs at full size.
"""

import argparse
import math
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from adjustedwalk.crawler import Network, Study
from adjustedwalk.crawler.scoring import embedding
from benchmarks.text_tasks import TASKS, load_corpus

HUB_COUNT, LEAVES_PER_HUB, TIES_PER_HUB = 4_000, 260, 150


def create_study(path):
    """Crawl hubs whose lists hold a million accounts, each with a real name and a bio of two real texts."""
    rng, size = np.random.default_rng(0), HUB_COUNT * (1 + LEAVES_PER_HUB)
    leaves = np.arange(HUB_COUNT, size)
    hub_ties = rng.integers(HUB_COUNT, size=(HUB_COUNT * TIES_PER_HUB, 2))
    ties = np.vstack([hub_ties[np.diff(hub_ties)[:, 0] != 0], np.column_stack([leaves % HUB_COUNT, leaves])])
    name, first, second = (
        load_corpus(corpus)["text"].sample(size, replace=True, random_state=rng, ignore_index=True)
        for corpus in ("facebook", "debian", "debian")
    )
    with Study(path) as study:
        profiles = pd.DataFrame({"name": name, "text": first + ". " + second})
        study.crawl(Network.from_ties(ties, profiles=profiles, hidden=profiles[[]]), steps=22_000)


class TimedEncoder:
    def __init__(self, encoder, text_limit):
        self._encoder, self._text_limit = encoder, text_limit
        self.requested_count, self.embedded_count, self.seconds = 0, 0, 0.0

    def encode(self, texts, **options):
        self.requested_count += len(texts)
        if self.embedded_count < self._text_limit:
            start_time = time.process_time()
            self._vectors = self._encoder.encode(texts, **options)
            self.seconds += time.process_time() - start_time
            self.embedded_count += len(texts)
        return np.resize(self._vectors, (len(texts), self._vectors.shape[1]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="ibm-granite/granite-embedding-107m-multilingual")
    parser.add_argument("--embedded-texts", type=int, default=math.inf)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, Study(path := Path(directory, "study.db")) as study:
        with ProcessPoolExecutor(1) as executor:
            executor.submit(create_study, path).result()
        start_time = time.process_time()
        encoder = TimedEncoder(embedding.load_encoder(options.model, True), options.embedded_texts)
        print(f"Loading the model: {time.process_time() - start_time:.0f} CPU s")
        with patch.object(embedding, "load_encoder", lambda *arguments: encoder):
            codebook = {"games": TASKS["games"][1], "other": "anything else"}
            scored_count = study.classify(embedding_model=options.model, codebook=codebook).scored
            print(f"Scored {scored_count:,} accounts after {time.process_time() - start_time:.0f} CPU s")
            study.draw_labels(400)
        other_seconds = time.process_time() - start_time - encoder.seconds
    model_seconds = encoder.seconds * encoder.requested_count / encoder.embedded_count
    print(f"Embedding {encoder.requested_count:,} texts: {model_seconds:.0f} CPU s", end=" ")
    print(f"({encoder.embedded_count:,} took {encoder.seconds:.0f})")
    print(f"Everything else, with the draw: {other_seconds:.0f} CPU s")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")


if __name__ == "__main__":
    main()

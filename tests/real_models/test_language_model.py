import re
import subprocess
import sys

import pytest

from adjustedwalk.crawler.scoring.settings import load_scorer_settings
from adjustedwalk.crawler.storage.model_cache import ModelCache
from tests.crawler.scoring.bios import CODEBOOK, label_accounts

pytestmark = pytest.mark.real_model
MODEL_NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def server_url():
    command = [
        sys.executable,
        "-m",
        "transformers.cli.transformers",
        "serve",
        MODEL_NAME,
        "--dtype",
        "float32",
    ]
    command += ["--host", "127.0.0.1", "--port", "0", "--log-level", "info"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            matches = (re.search(r"running on (http://127\.0\.0\.1:\d+)", line) for line in process.stdout)
            yield next(filter(None, matches))[1]
        finally:
            process.kill()


def test_answers_are_cached_and_corrected_by_labels(study, server_url, caplog):
    for _ in range(2):
        study.classify(llm_url=server_url, llm_model=MODEL_NAME, codebook=CODEBOOK, count=4)
    assert caplog.text.count("Sending the codebook") == 1
    cache = ModelCache(study.store, load_scorer_settings(study.store, "group").language_model.cache_key)
    answers = cache.get_account_outputs(len(study.store.read_ids()))[1]
    assert len(answers) == 4
    assert answers.any()
    label_accounts(study, 100)
    share = study.estimate(level=0.999).get("share", "journalist")
    assert share.low < 0.25 < share.high

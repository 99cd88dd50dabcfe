import json

import pytest
from sklearn.metrics import roc_auc_score

from adjustedwalk.crawler.scoring.embedding import load_encoder
from adjustedwalk.estimation.errors import InputError
from tests.crawler.scoring.bios import CODEBOOK, is_journalist, label_accounts

# The dependencies of transformers emit deprecation warnings on import.
pytestmark = [pytest.mark.real_model, pytest.mark.filterwarnings("ignore::DeprecationWarning")]
MODEL_NAME = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.mark.parametrize("jobs", [1, 2])
def test_codebook_gives_scores_before_any_label(study, jobs):
    study.classify(embedding_model=MODEL_NAME, codebook=CODEBOOK, jobs=jobs)
    truth = list(map(is_journalist, study.store.read_ids()))
    assert roc_auc_score(truth, study.store.read_scores("group")[:, 0]) > 0.97
    label_accounts(study, 30)
    assert study.classify().quality.accuracy > 0.9


def test_directory_loads_and_its_custom_code_is_never_run(study, tmp_path):
    directory, marker = tmp_path / "model", tmp_path / "imported"
    load_encoder(MODEL_NAME, True).save(str(directory), create_model_card=False)
    assert study.classify(embedding_model=directory, codebook=CODEBOOK, embedding_count=20).scored

    directory = directory.rename(tmp_path / "custom")
    (directory / "custom.py").write_text(f"open({str(marker)!r}, 'w').close()\nclass Module: pass\n")
    modules = json.loads((directory / "modules.json").read_text())
    modules[0]["type"] = "custom.Module"
    (directory / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(InputError, match="without custom code"):
        study.classify(embedding_model=directory)
    assert not marker.exists()

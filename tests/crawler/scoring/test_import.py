import numpy as np
import pandas as pd
import pytest

from adjustedwalk.crawler.labelling.keys import compute_sheet_key
from adjustedwalk.crawler.scoring.confusion_import import read_confusion
from adjustedwalk.crawler.scoring.score_import import infer_score_groups, read_scores
from adjustedwalk.estimation.errors import InputError

IDS = ["007", "7", "NA"]
GROUPS = ("ml", "web")
UNSCORED = [np.nan, np.nan]


@pytest.fixture
def write_table(tmp_path):
    def write_content(content):
        (tmp_path / "table.csv").write_text(content)
        return tmp_path / "table.csv"

    return write_content


@pytest.mark.parametrize(
    "content",
    [
        "id,ml,web\nNA,0.25,0.75\n007,0.9,0.1\nunseen,1,0\n",
        "Web;ID;ML\n0,75;NA;0,25\n0,1;007;0,9\n;7;\n",
        "id,p_ml,p_web,predicted\nNA,25%,75%,web\n007,90%,10%,ml\n",
        "id,web\nNA,0.75\n007,0.1\n",
        f"key,ml_prob\n{compute_sheet_key('NA')},0.25\n{compute_sheet_key('007')},0.9\n",
    ],
)
def test_read_scores_accepts_each_layout(write_table, content):
    np.testing.assert_allclose(
        read_scores(write_table(content), IDS, GROUPS), [[0.9, 0.1], UNSCORED, [0.25, 0.75]]
    )


def test_read_scores_encodes_predicted_group_as_indicator(write_table):
    path = write_table("id,prediction\n007,Web\n7,ml\nNA,cannot tell\n")
    np.testing.assert_array_equal(read_scores(path, IDS, GROUPS), [[0, 1], [1, 0], UNSCORED])
    assert infer_score_groups(path) == ("ml", "Web")
    assert infer_score_groups(write_table("id,name,p_ml,p_web\n7,x,0.5,0.5\n")) == GROUPS
    with pytest.raises(InputError, match="a column for each group"):
        infer_score_groups(write_table("id,ml\n7,0.5\n"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,ml,web\n7,0.5,0.5\nNA,0.5,0.6\n", "row 3: the probabilities do not add up"),
        ("id,ml\n7,2.5\n", "row 2: a probability is not between"),
        ("id,ml,web\n7,0.5,\n", "row 2: a probability is missing"),
        ("id,score\n7,0.5\n", "no column for 'ml', 'web'"),
        ("id,ml\n7,0.5\nNA,1\n7,0.6\n", "rows 2 and 4"),
        ("id,group\n7,wbe\n", "row 2: 'wbe'"),
        ("id,ml\nunseen,0.5\n", "scores no account"),
        ("id,ml\n", "no rows"),
    ],
)
def test_read_scores_rejects_invalid_table(write_table, content, message):
    with pytest.raises(InputError, match=message):
        read_scores(write_table(content), IDS, GROUPS)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("truth,ml,web\nml,40,10\nweb,30,270\n", [[40, 10], [30, 270]]),
        (",web,ml,All\nweb,270,30,300\nml,10,40,50\nAll,280,70,350\n", [[40, 10], [30, 270]]),
        ("web,ml\n270,30\n10,40\n", [[40, 10], [30, 270]]),
        ("true;pred_ml;pred_web\nML;0,8;0,2\nWeb;0,1;0,9\n", [[0.8, 0.2], [0.1, 0.9]]),
        ("truth,ml,web\nml,80%,20%\nweb,10%,90%\n", [[0.8, 0.2], [0.1, 0.9]]),
    ],
)
def test_read_confusion_orders_rows_by_true_group(write_table, content, expected):
    np.testing.assert_allclose(read_confusion(write_table(content), GROUPS)[0], expected)


def test_read_confusion_accepts_crosstab():
    table = pd.crosstab(pd.Series(["ml", "ml", "ml", "web"]), pd.Series(["ml", "web", "web", "web"]))
    assert read_confusion(table, GROUPS)[0].tolist() == [[1, 2], [0, 1]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0.8,0.2\n0.1,0.9\n", "needs a header"),
        ("truth,ml,web\nml,0.8,0.1\nweb,0.2,0.9\n", "row 2: the rates do not add up"),
        ("predicted,ml,web\nml,4,1\nweb,3,27\n", "Transpose"),
        ("y_pred,ml,web\nml,4,1\nweb,3,27\n", "Transpose"),
        (",ml,web\nPredicted ml,4,1\nPredicted web,3,27\n", "Transpose"),
        ("true_ml,true_web\n4,1\n3,27\n", "Transpose"),
        ("truth,ml,web\nml,4,1\n", "no row for 'web'"),
        ("truth,ml,web,data\nml,4,1,2\nweb,3,27,1\n", "'data' is not a group"),
        ("truth,ml,web\nml,4,-1\nweb,3,27\n", "row 2: a cell is empty or negative"),
    ],
)
def test_read_confusion_rejects_invalid_table(write_table, content, message):
    with pytest.raises(InputError, match=message):
        read_confusion(write_table(content), GROUPS)


@pytest.mark.parametrize("name", ["y_pred", "predicted_class", ".pred_class"])
def test_read_scores_prefers_prediction_to_label_column(write_table, name):
    assert read_scores(write_table(f"id,label,{name}\n007,ml,web\n"), IDS, GROUPS)[0].tolist() == [0, 1]


def test_read_confusion_ignores_affix_inside_group_name(write_table):
    matrix = write_table(",true news,untrue\ntrue news,4,1\nuntrue,3,27\n")
    assert read_confusion(matrix, ("true news", "untrue"))[0].tolist() == [[4, 1], [3, 27]]


@pytest.mark.parametrize(
    ("content", "codes"),
    [
        (",ml,web\nml,40,10\nweb,30,270\n", ["confusion_orientation"]),
        (",ml,web\nml,0.1,0.1\nweb,0.2,0.6\n", ["confusion_orientation"]),
        ("truth,ml,web\nml,40,30\nweb,10,270\n", []),
        (",pred_ml,pred_web\nml,40,30\nweb,10,270\n", []),
        (",ml,web\nml,40,10\nweb,10,270\n", []),
        (",ml,web\nml,0.8,0.2\nweb,0.1,0.9\n", []),
    ],
)
def test_read_confusion_warns_only_if_orientation_is_unknown(write_table, content, codes):
    _, warnings = read_confusion(write_table(content), GROUPS, predicted_shares=np.array([0.2, 0.8]))
    assert [warning.code for warning in warnings] == codes


def test_read_confusion_rejects_margins_of_transposed_counts(write_table):
    path = write_table('"","ml","web"\n"ml",40,30\n"web",10,270\n')
    with pytest.raises(InputError, match="row totals") as error:
        read_confusion(path, GROUPS, predicted_shares=np.array([0.2, 0.8]))
    assert error.value.code == "confusion_transposed"


def test_read_confusion_rejects_crosstab_with_truth_in_columns():
    table = pd.crosstab(pd.Series(["ml", "ml", "web"]), pd.Series(["ml", "web", "web"], name="y_true"))
    with pytest.raises(InputError, match="Transpose"):
        read_confusion(table, GROUPS)

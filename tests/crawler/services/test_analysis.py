import networkx as nx
import pytest

from adjustedwalk.crawler import Study


@pytest.mark.parametrize(
    ("years", "periods"), [(2, {"2020", "2021"}), (1, {"2020-01", "2020-02", "2020-03"})]
)
def test_describe_groups_dates_by_year_or_month(tmp_path, years, periods):
    graph = nx.barabasi_albert_graph(200, 3, seed=0)
    days = {node: f"{2020 + node % years}-{1 + node % 3:02}-{1 + node % 28:02}" for node in graph}
    nx.set_node_attributes(graph, days, "joined")
    with Study(tmp_path / "study.db") as study:
        study.crawl(graph, accounts=80)
        assert {estimate.at for estimate in study.describe("joined")} == periods

import gzip

import networkx as nx
import pandas as pd
import pytest

from adjustedwalk.crawler.io.edges import read_edges
from adjustedwalk.crawler.io.networks import convert_graph, read_network
from adjustedwalk.estimation.errors import InputError

TIES = {("007", "7"), ("7", "NA"), ("1234567890123456789", "NA")}
BODY = "7,007\nNA,7\n1234567890123456789,NA\n"


def get_ties(network):
    pairs = {(network.ids[u], network.ids[v]) for u, v in zip(*network.follows.nonzero(), strict=True)}
    return pairs if network.directed else {(u, v) for u, v in pairs if u <= v}


@pytest.mark.parametrize(
    "content",
    [
        "source,target\n" + BODY,
        BODY,
        BODY + "007,7\n7,7\n",
        "Source,Target,Type\n" + BODY.replace("\n", ",Undirected\n"),
        "when,To,From\n" + "".join(f"2020,{line}\n" for line in BODY.split()),
        "fan,idol\n" + BODY,
        "id_1,id_2\n" + BODY,
        "# Undirected graph: a.txt\n# Nodes: 4 Edges: 3\n# FromNodeId\tToNodeId\n" + BODY.replace(",", "\t"),
        "% sym unweighted\n% 3 4 4\n" + BODY.replace(",", " ").replace("\n", " \n"),
        "# source target\n" + BODY.replace(",", "   "),
        "Who knows whom\n\n" + BODY.replace(",", ";"),
        BODY.replace(",", " ").replace("\n", " {}\n"),
    ],
)
def test_read_network_gives_same_network_for_every_dialect(save_file, content):
    network = read_network(save_file(content))
    assert list(network.ids) == ["007", "1234567890123456789", "7", "NA"]
    assert get_ties(network) == TIES


@pytest.mark.parametrize("ids", [["10", "9", "0"], ["10", "010", "9"], ["9223372036854775808", "1", "2"]])
def test_read_network_sorts_numeric_ids_as_text(save_file, ids):
    network = read_network(save_file("{0} {1}\n{1} {2}\n".format(*ids)), directed=True)
    assert list(network.ids) == sorted(ids)
    assert get_ties(network) == {(ids[0], ids[1]), (ids[1], ids[2])}


def test_read_edges_indexes_weights_by_row(save_file):
    edges = read_edges(save_file("# ties\na;b;0,5\nb;c;2\n"))
    assert edges.to_dict("index") == {
        2: {"source": "a", "target": "b", "weight": 0.5},
        3: {"source": "b", "target": "c", "weight": 2},
    }
    assert "weight" not in read_edges(save_file("1 2 1700000000\n2 3 1700000001\n"), {"weight": "none"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\nc,d\n", "header.*no"),
        ("number,left,right\n1,2,3\n", "source.*COLUMN"),
        ("1 2 3 4\n2 1\n3 1 4\n", "one tie"),
        ("0,1,1,0,0\n1,0,0,1,0\n1,0,0,0,1\n0,1,0,0,0\n0,0,1,0,0\n", "one tie"),
        ("@a @b 3,45\n@b @c 2,48\n@c @d 3,47\n@d @e 4,60\n", "ambiguous separator"),
        ("@a|@b|6,38\n@b|@c|9,15\n", "ambiguous separator"),
        ("source,target\n1,2\n3,\n4,5\n", "row 3: 'target' is empty"),
        ("source,target\n", "has no ties"),
        ("1\n2\n3\n", "one column"),
    ],
)
def test_read_network_rejects_other_layouts(save_file, content, message):
    with pytest.raises(InputError, match=message):
        read_network(save_file(content))


def test_read_network_aligns_profiles_and_hides_columns(save_file):
    nodes = save_file("ID,Name,posts,Group\nc,C,3,x\nalone,Z,4,y\na,A,1,x\nb,B,2,y\n", "nodes.csv")
    network = read_network(save_file("source,target\nb,c\na,b\n"), nodes, hide=["group"])
    assert list(network.ids) == ["a", "alone", "b", "c"]
    assert get_ties(network) == {("a", "b"), ("b", "c")}
    assert network.profiles.to_dict("list") == {"name": ["A", "Z", "B", "C"], "posts": [1, 4, 2, 3]}
    assert network.hidden.to_dict("list") == {"group": ["x", "y", "y", "x"]}
    with pytest.raises(InputError, match="no column 'truth' to hide"):
        read_network(save_file("source,target\nb,c\n"), nodes, hide=["truth"])


def test_read_network_reports_row_of_unlisted_id(save_file):
    edges, nodes = save_file("source,target\n1,2\n2,007\n"), save_file("id,x\n1,a\n2,b\n7,c\n", "nodes.csv")
    with pytest.raises(InputError, match="row 3: '007' is not in"):
        read_network(edges, nodes)
    network = read_network(edges, nodes, reading={"unlisted": "keep"})
    assert network.profiles["x"].fillna("none").tolist() == ["none", "a", "b", "c"]
    assert get_ties(network) == {("1", "2"), ("007", "2")}


@pytest.mark.parametrize("graph_class", [nx.Graph, nx.DiGraph, nx.MultiGraph])
def test_convert_graph_agrees_with_graphml(tmp_path, graph_class):
    graph = graph_class(sorted(TIES))
    graph.add_node("alone", posts=1.5, group="x")
    graph.nodes["7"].update(posts=2.0, group="y")
    path = tmp_path / "graph.graphml.gz"
    path.write_bytes(gzip.compress("\n".join(nx.generate_graphml(graph)).encode()))
    direct, read = convert_graph(graph, hide=["group"]), read_network(path, hide=["group"])
    assert get_ties(direct) == get_ties(read) == TIES
    assert direct.directed == read.directed == graph.is_directed()
    assert direct.profiles["posts"].set_axis(direct.ids).dropna().to_dict() == {"7": 2.0, "alone": 1.5}
    pd.testing.assert_frame_equal(direct.profiles, read.profiles)


def test_convert_graph_rejects_colliding_ids():
    with pytest.raises(InputError, match="both '1'"):
        convert_graph(nx.Graph([(1, "1")]))


def test_read_network_rejects_xml_entity_expansion(save_file):
    entities = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))
    path = save_file(f'<!DOCTYPE g [<!ENTITY e0 "many">{entities}]><graphml>&e9;</graphml>', "a.graphml")
    with pytest.raises(InputError, match="not a readable GraphML"):
        read_network(path)


KARATE_EDGES = [(a + 1, b + 1) for a, b in nx.karate_club_graph().edges]
KARATE_TIES = {tuple(sorted(map(str, tie))) for tie in KARATE_EDGES}


def format_karate_edges(row, header=""):
    rows = (row.format(a=a, b=b, n=n, w=n % 3 + 1) for n, (a, b) in enumerate(KARATE_EDGES, 1))
    return header + "\n".join(rows) + "\n"


@pytest.mark.parametrize(
    "content",
    [
        format_karate_edges("{a},{b}.0", "source,target\n"),
        format_karate_edges("{a}.0,{b}.0") + format_karate_edges("{a},{b}"),
        format_karate_edges("{a},{b},web", "from,to,source\n"),
        format_karate_edges("web,{b},{a}", "source,target_id,source_id\n"),
        format_karate_edges("{a} {b} {w}"),
    ],
)
def test_read_network_handles_float_ids_and_extra_columns(save_file, content):
    assert get_ties(read_network(save_file(content))) == KARATE_TIES


@pytest.mark.parametrize(
    ("content", "message", "reading"),
    [
        (format_karate_edges("{n},{a},{b}"), "two endpoints", {"source": "2", "target": "3"}),
        (format_karate_edges("1300{n} {a} {b}"), "two endpoints", {"source": "2", "target": "3"}),
        (format_karate_edges("{a} -> {b}"), "two endpoints", {"source": "1", "target": "3"}),
        (
            format_karate_edges("{a},{b},2001,2002", "ego,alter,from,to\n"),
            "two endpoints",
            {"source": "ego", "target": "alter"},
        ),
        (format_karate_edges("{a}\t{b} {w}"), "separator.*space", {"separator": "space"}),
        (format_karate_edges("({a}, {b})"), "brackets", None),
        (format_karate_edges("{n}\t{a}\t{b}", "from\tto\n"), "row.names = FALSE", None),
    ],
)
def test_read_network_rejects_ambiguous_columns(save_file, content, message, reading):
    with pytest.raises(InputError, match=message):
        read_network(save_file(content))
    if reading:
        assert get_ties(read_network(save_file(content), reading=reading)) == KARATE_TIES


@pytest.mark.parametrize("invalid_id", ["NA", r"\N", "33;34", "5 # checked"])
def test_read_network_rejects_invalid_id_among_integers(save_file, invalid_id):
    edges = save_file(format_karate_edges("{a},{b}", "source,target\n") + f"1,{invalid_id}\n2,{invalid_id}\n")
    with pytest.raises(InputError, match=r"row 80: '.+' among numbers"):
        read_network(edges)
    assert invalid_id in read_network(edges, reading={"text": "target"}).ids


def test_read_network_keeps_decimal_suffix_in_text_column(save_file):
    assert list(read_network(save_file("from,to\n1.0,1\n1.5,1\n")).ids) == ["1", "1.0", "1.5"]
    assert list(read_network(save_file("from,to\n1.0,1\n"), reading={"text": "from"}).ids) == ["1", "1.0"]


def test_read_nodes_rejects_ambiguous_row_number_column(save_file):
    edges, nodes = (
        save_file("from,to\n0,1\n1,2\n"),
        save_file(",name,age\n0,2,52\n1,0,50\n2,1,51\n", "nodes.csv"),
    )
    with pytest.raises(InputError, match='"id": "name"'):
        read_network(edges, nodes)
    assert list(read_network(edges, nodes, reading={"id": "name"}).profiles["age"]) == [50, 51, 52]


@pytest.mark.parametrize("name", ["a.adjlist", "a.GEXF", "a.json.gz", "a.zip"])
def test_read_network_rejects_unsupported_extension(save_file, name):
    with pytest.raises(InputError, match=r"cannot be read as a \.[a-z]+ file"):
        read_network(save_file("1 2 3\n2 1 3\n3 1 2\n", name))


def test_read_network_rejects_unsupported_type():
    with pytest.raises(InputError, match="not as list"):
        read_network(KARATE_EDGES)


@pytest.mark.parametrize(
    "content",
    [
        "%%MatrixMarket matrix coordinate pattern symmetric\n% note\n34 34 78\n"
        + format_karate_edges("{a} {b}"),
        format_karate_edges("{n},{a},{b}", ",0,1\n"),
        format_karate_edges("{a},{b},{w}", "from,to,weight\n") + "1,30,0\n2,30,0.0\n",
        format_karate_edges("{a} {b} {{'weight': {w}, 'kind': 'a, b'}}") + "1 30 {'weight': 0}\n",
        format_karate_edges("{a} {b}", "% sym unweighted\n% 78 34 34\n"),
    ],
    ids=["matrix_market", "pandas_index", "zero_weights", "dictionaries", "konect"],
)
def test_read_network_drops_rows_that_are_not_ties(save_file, content):
    assert get_ties(read_network(save_file(content))) == KARATE_TIES


def test_read_network_drops_pandas_header_above_text_ids(save_file):
    assert list(read_network(save_file("0,1\nann,bob\nbob,cy\n")).ids) == ["ann", "bob", "cy"]
    assert list(read_network(save_file("0,1\n1,2\n2,3\n")).ids) == ["0", "1", "2", "3"]


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
def test_read_edges_parses_networkx_dictionaries(tmp_path, separator):
    graph = nx.Graph([("a", "b", {"kind": "x y", "weight": 0.5}), ("b", "c", {"weight": 3}), ("c", "d", {})])
    nx.write_edgelist(graph, tmp_path / "edges.txt", delimiter=separator)
    assert read_edges(tmp_path / "edges.txt").to_dict("list") == read_edges(graph).to_dict("list")
    assert read_edges(graph)["weight"].tolist() == [0.5, 3, 1]


PAIR_MATRIX = "".join(f"u{i},u{j},{int(j == i + 1)}\n" for i in range(6) for j in range(6))


@pytest.mark.parametrize("header", ["", "from,to,Freq\n"])
def test_read_network_asks_whether_zero_is_weight(save_file, header):
    path = save_file(header + PAIR_MATRIX)
    with pytest.raises(InputError, match='"weight": "3"'):
        read_network(path)
    assert len(get_ties(read_network(path, reading={"weight": "3"}))) == 5
    assert len(get_ties(read_network(path, reading={"weight": "none"}))) == 15


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ("% bip unweighted\n1 1\n2 1\n2 2\n", "two_mode_network"),
        ("%%MatrixMarket matrix coordinate pattern general\n3 2 2\n1 2\n3 1\n", "two_mode_network"),
        ("a;b;c\nb;c;a\nc;a;d\n", "ambiguous_endpoints"),
        ("".join(f"{i * 7 % 20},{(i + 1) % 20},{(i + 5) % 20}\n" for i in range(20)), "ambiguous_endpoints"),
        ("0,1\n" + "".join(f"{i},{i + 1}\n" for i in range(100, 120)), "ambiguous_header"),
    ],
)
def test_read_network_rejects_misleading_structure(save_file, content, code):
    with pytest.raises(InputError) as error:
        read_network(save_file(content))
    assert error.value.code == code


@pytest.mark.parametrize("namespace", ["", 'xmlns="http://graphml.graphdrawing.org/xmlns"'])
@pytest.mark.parametrize("scope", ["", 'for="all"', 'for="node"'])
def test_read_graphml_applies_key_defaults(save_file, namespace, scope):
    path = save_file(
        f"""<graphml {namespace}><key id="age" {scope} attr.type="int"><default>5</default></key>
        <key id="w" for="edge" attr.name="weight" attr.type="double"><default>2</default></key>
        <graph edgedefault="directed"><node id="a"><data key="age">30</data></node>
        <node id="b"><graph edgedefault="directed"><node id="c"/><edge source="b" target="c"/></graph></node>
        <edge source="a" target="b"><data key="w">7</data></edge></graph></graphml>""",
        "graph.graphml",
    )
    assert read_network(path).profiles.to_dict("list") == {"age": [30, 5, 5]}
    edges = read_edges(path)
    assert edges.to_numpy().tolist() == [["a", "b", 7], ["b", "c", 2]]
    assert edges.attrs["directed"]

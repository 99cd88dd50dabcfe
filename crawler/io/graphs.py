"""Converts GraphML files and networkx graphs to node and edge tables."""

import warnings
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import networkx as nx
import pandas as pd
from networkx.readwrite.graphml import GraphMLReader

from .decompression import make_format_error, open_decompressed
from .limits import MAX_GRAPHML_BYTES

type Graph = nx.Graph[Any]

_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"


class _GraphMLReader(GraphMLReader):
    """Adds what networkx omits from the specification: optional key attributes, defaults, nested graphs."""

    def find_graphml_keys(self, graph_element: Element) -> Any:
        for element in graph_element.iter():
            if not element.tag.startswith("{"):
                element.tag = f"{{{_NAMESPACE}}}{element.tag}"
        for node in graph_element.iterfind(".//{*}node/{*}graph/.."):
            node.set("yfiles.foldertype", "group")
        for key in graph_element.iterfind("{*}key"):
            key.attrib.setdefault("attr.name", key.get("id", ""))
            key[:] = [child for child in key if child.text]
        self.keys, self.defaults = super().find_graphml_keys(graph_element)  # type: ignore[no-untyped-call]
        return self.keys, self.defaults

    def decode_data_elements(self, graphml_keys: Any, obj_xml: Element) -> Any:
        scopes = (None, "all", obj_xml.tag.rpartition("}")[2])
        defaults = {
            self.keys[key]["name"]: value
            for key, value in self.defaults.items()
            if self.keys[key]["for"] in scopes
        }
        return defaults | super().decode_data_elements(graphml_keys, obj_xml)  # type: ignore[no-untyped-call]


def read_graphml(path: Path) -> Graph:
    """Read a GraphML file that holds one graph, or raise InputError."""
    with open_decompressed(path, MAX_GRAPHML_BYTES) as stream:
        try:
            # networkx warns about ports and untyped keys, which affect neither nodes nor edges.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                graphs: list[Graph] = list(_GraphMLReader()(path=stream))
            if len(graphs) != 1:
                raise ValueError(f"it holds {len(graphs)} graphs; expected 1")
        except (nx.NetworkXError, SyntaxError, ValueError, LookupError, RecursionError) as error:
            raise make_format_error(str(path), "GraphML", error) from error
    return graphs[0]


def extract_graph_nodes(graph: Graph) -> pd.DataFrame:
    """Return a row per node: `id` as text, then its attributes. An `id` attribute becomes `id_attribute`."""
    rows = [attributes for _, attributes in graph.nodes(data=True)]
    nodes = pd.DataFrame(rows, index=range(len(rows)), dtype=object).rename(columns={"id": "id_attribute"})
    nodes.insert(0, "id", pd.Series(map(str, graph), dtype="str"))
    return nodes


def extract_graph_edges(graph: Graph) -> pd.DataFrame:
    """Return a row per edge: `source`, `target` and, if any edge has one, `weight` (default 1)."""
    rows = [(str(source), str(target), data.get("weight")) for source, target, data in graph.edges(data=True)]
    edges = pd.DataFrame(rows, columns=["source", "target", "weight"])
    return edges.fillna({"weight": 1}) if edges["weight"].notna().any() else edges.drop(columns="weight")

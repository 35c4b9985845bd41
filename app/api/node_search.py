"""Substring search over node ids and names, for autocompletion."""

import heapq
import re
from weakref import WeakKeyDictionary

from app.api.schemas.common import Page
from app.api.schemas.hypergraphs import NodeInfo
from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes
from models.prediction.context import PredictionContext

_BYTES_PER_NODE = 500  # estimated size of a node's strings, in the search index and in the node table


class NodeSearch:
    def __init__(self, hypergraph: Hypergraph, nodes: Nodes | None = None, node_count: int | None = None) -> None:
        """Index the first `node_count` of `nodes`, which default to the hypergraph's nodes and must start with them."""
        self._nodes = nodes = hypergraph.nodes if nodes is None else nodes
        self._degrees: list[int] = hypergraph.edges.compute_degrees(len(nodes)).tolist()
        labels = zip(nodes.ids[:node_count], nodes.names[:node_count], strict=True)
        self._search_texts = [f"\n{node}\n{name or ''}\n".casefold() for node, name in labels]
        self.nbytes = _BYTES_PER_NODE * len(nodes)

    def find_nodes(self, text: str, limit: int, offset: int) -> Page[NodeInfo]:
        """Return one page of the nodes that match `text`.

        Matches are ranked by tier, then by descending degree. The tiers are: exact id or alias, exact name,
        case-insensitive id or name, word prefix, and any other substring.
        """
        nodes, texts = self._nodes, self._search_texts
        query = text.strip()
        text = query.casefold()
        exact_row = nodes.index.get(query, len(texts))
        full_match_text = f"\n{text}\n"
        prefix_pattern = re.compile(rf"(?<![^\W\d_]){re.escape(text)}")

        def get_sort_key(row: int) -> tuple[bool, bool, bool, bool, int]:
            is_full_match = not text or full_match_text in texts[row]
            prefix_match = prefix_pattern.search(texts[row])
            return row != exact_row, nodes.names[row] != query, not is_full_match, not prefix_match, -self._degrees[row]

        rows = [row for row, candidate in enumerate(texts) if text in candidate or row == exact_row]
        page_rows = heapq.nsmallest(offset + limit, rows, key=get_sort_key)[offset:]
        return Page(items=[self._build_node_info(row) for row in page_rows], total=len(rows))

    def _build_node_info(self, row: int) -> NodeInfo:
        nodes = self._nodes
        return NodeInfo(
            id=nodes.ids[row],
            name=nodes.names[row],
            formula=nodes.formulas[row],
            compartment=nodes.compartments[row],
            type=nodes.types[row] if nodes.types else None,
            degree=self._degrees[row],
        )


_searches_by_context: WeakKeyDictionary[PredictionContext, NodeSearch] = WeakKeyDictionary()


def get_node_search(context: PredictionContext) -> NodeSearch:
    """Return the search index of a model's nodes, excluding the unknown-node placeholder. Cached while the model is
    loaded.
    """
    if context not in _searches_by_context:
        _searches_by_context[context] = NodeSearch(context.hypergraph, context.data.nodes, context.data.unknown_node)
    return _searches_by_context[context]

"""The four prediction methods: `score`, `direction`, `complete` and `suggest`."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hyperfill.client.errors import HyperfillError, RefusedError
from hyperfill.client.inputs import InputData, to_list
from hyperfill.client.optional_dependencies import is_instance
from hyperfill.client.options import select_set_options
from hyperfill.client.resource import JobResource, StoredResource
from hyperfill.client.responses import Completions, Direction, Json, Results, Score, Suggestion

_RESULTS_PER_REQUEST = 5000


class PredictionSource(StoredResource, ABC):
    """A resource that serves predictions. A hypergraph delegates to its pinned or newest suitable model.

    A call blocks while the model is training. A hyperedge is a list of nodes, an equation, a dict in the API's format
    or a cobra.Reaction. A `Path`, a DataFrame or other uploadable data can replace a list of hyperedges.
    """

    def score(self, candidates: InputData, *, nodes: InputData = None, explain: bool = False) -> Results[Score]:
        """Score how likely each candidate is to be a true hyperedge.

        Args:
            candidates: The hyperedges to score.
            nodes: Members that the model has not seen, for this call only: a list of dicts such as
                `{"id": "x", "smiles": "CCO"}`, a JSON file of that list, or a node table as a `Path` or a DataFrame.
            explain: Whether to add an `evidence` field to each result.
        """
        return Results(self._post_hyperedges("/score", "candidates", candidates, nodes, explain))

    def direction(self, reactions: InputData, *, nodes: InputData = None, explain: bool = False) -> Results[Direction]:
        """Predict the direction of each reaction. For an undirected node set, also predict its two sides.

        Args:
            reactions: The reactions or node sets to orient.
            nodes: Members that the model has not seen, as for `score`.
            explain: Whether to add an `evidence` field to each result.
        """
        return Results(self._post_hyperedges("/direction", "reactions", reactions, nodes, explain))

    def complete(
        self,
        queries: Iterable[Iterable[Any]],
        *,
        limit: int = 10,
        types: Iterable[str] | None = None,
        among: Iterable[Any] | None = None,
        explain: bool = False,
    ) -> Completions:
        """Rank the nodes most likely to be missing from each node set.

        Args:
            queries: The incomplete node sets.
            limit: The maximum number of results per query.
            types: If set, return only nodes of these types.
            among: If set, return only these nodes.
            explain: Whether to add an `evidence` field to each result.
        """
        node_sets = [to_list(query) for query in to_list(queries)]
        parameters = select_set_options(
            {"limit": limit, "types": _to_optional_list(types), "among": _to_optional_list(among), "explain": explain}
        )
        return Completions(self._post_in_batches("/complete", "queries", node_sets, **parameters), node_sets)

    def suggest(
        self,
        limit: int = 100,
        *,
        offset: int = 0,
        containing: Iterable[Any] | None = None,
        types: Iterable[str] | None = None,
        among: Iterable[Any] | None = None,
        explain: bool = False,
    ) -> Results[Suggestion]:
        """Rank the hyperedges most likely to be missing. Candidates are from the model's pool, or generated if it has
        none.

        Args:
            limit: The maximum number of results.
            offset: The number of top results to skip.
            containing: If set, return only hyperedges that contain these nodes.
            types: If set, propose only nodes of these types.
            among: If set, propose only these nodes.
            explain: Whether to add an `evidence` field to each result.
        """
        filters = select_set_options(
            {
                "containing": _to_optional_list(containing),
                "types": _to_optional_list(types),
                "among": _to_optional_list(among),
            }
        )
        return Results(self._post_query("/suggest", limit=limit, offset=offset, explain=explain, **filters))

    @abstractmethod
    def _get_pending_model(self) -> JobResource | None:
        """Return the model that a query must wait for, or None."""

    def _post_hyperedges(self, route: str, field: str, data: InputData, nodes: InputData, explain: bool) -> Json:
        hyperedges = self._to_hyperedges(data)
        described = {} if nodes is None else {"nodes": self._to_nodes(nodes, hyperedges)}
        return self._post_in_batches(route, field, hyperedges, explain=explain, **described)

    def _to_nodes(self, nodes: InputData, hyperedges: list[Any]) -> list[Any]:
        """Return `nodes` in the API's format. The service reads a table, matching its ids to those of `hyperedges`."""
        if isinstance(nodes, str | os.PathLike) and Path(nodes).suffix.lower() == ".json":
            try:
                document = json.loads(Path(nodes).expanduser().read_bytes())
            except ValueError as error:
                raise HyperfillError(f"{nodes} is not valid JSON: {error}.") from None
            nodes = document.get("nodes", document) if isinstance(document, dict) else document
        elif isinstance(nodes, str | os.PathLike | bytes) or is_instance(nodes, "pandas", "DataFrame"):
            return self.service.read_nodes(hyperedges, nodes)
        return [nodes] if isinstance(nodes, dict) else to_list(nodes)

    def _to_hyperedges(self, data: InputData) -> list[Any]:
        is_uploadable = (
            isinstance(data, os.PathLike | bytes)
            or is_instance(data, "pandas", "DataFrame")
            or is_instance(data, "xgi", "Hypergraph", "DiHypergraph")
            or is_instance(data, "cobra", "Model")
        )
        if is_uploadable:
            return self.service.read(data)
        return [data] if isinstance(data, dict) else to_list(data)

    def _post_query(self, route: str, **parameters: Any) -> Json:
        while True:
            try:
                return self.service.http.post(route, json={self.kind: self.id, **parameters})
            except RefusedError as error:
                if error.code != "still_training":
                    raise
            if model := self._get_pending_model():
                model.watch()

    def _post_in_batches(self, route: str, field: str, items: Sequence[Any], **parameters: Any) -> Json:
        """Post `items` in batches within the service's limits, all to the same model, and merge the responses."""
        batch_size = max(1, _RESULTS_PER_REQUEST // max(parameters.get("limit", 1), 1))
        response = self._post_query(route, **{field: items[:batch_size]}, **parameters)
        if len(items) <= batch_size:
            return response
        with self.service.progress("Predicting") as update_progress:
            for start in range(batch_size, len(items), batch_size):
                update_progress(start / len(items), None)
                body = {"model": response["model"], field: items[start : start + batch_size], **parameters}
                batch_response = self.service.http.post(route, json=body)
                for key, values in batch_response.items():
                    if isinstance(values, list):  # list fields have one entry per item
                        response[key] += values
        return response


def _to_optional_list(values: Any) -> list[Any] | None:
    return None if values is None else to_list(values)

"""The paper recipe's batches: all training hyperedges, each with a negative that replaces half of its members."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.core.arrays import Ints
from models.core.hyperedges import Hyperedges
from models.gnn.backend import EdgeTensors
from models.gnn.device_sampling import iterate_negative_nodes
from models.gnn.inputs import GraphView
from models.gnn.pooling import prepare_for_pooling, split_tails_and_heads
from models.gnn.recipe import Objective, Recipe
from models.learning.dataset import Dataset
from models.learning.negative_sampling import sample_negatives
from models.learning.pairs import sample_labelled_pairs

_MAX_BATCH_SIZE = 25_000  # the paper trains full-batch; only larger datasets are subsampled

_ExamplePair = tuple[Hyperedges, Hyperedges]  # positives and negatives


class RankedExamples(NamedTuple):
    edges: EdgeTensors
    positive_count: int  # the positives come first


class PaperBatch(NamedTuple):
    view: GraphView
    existence: dict[Objective, RankedExamples]
    direction: RankedExamples | None  # the tails of all examples, then their heads


class PaperSampler:
    """Uses the full graph, including the training hyperedges."""

    def __init__(self, data: Dataset, recipe: Recipe, view: GraphView, rng: np.random.Generator) -> None:
        self._data, self._recipe, self._view, self._rng = data, recipe, view, rng
        self._edges = data.edges if recipe.directed else data.edges.to_undirected()
        self.objectives: list[Objective] = ["sets"]
        if data.pool is not None and len(data.pool) and not recipe.is_pair_model:
            self.objectives.append("pool")

    def iterate_batches(self, on_device: bool) -> Iterator[PaperBatch]:
        """Yield one batch per epoch. If `on_device`, the graph stays there, and so does a full batch's sampling."""
        is_full_batch = len(self._edges) <= _MAX_BATCH_SIZE and not self._recipe.is_pair_model
        if on_device and is_full_batch and "pool" not in self.objectives:
            yield from self._iterate_device_batches()
        else:
            for _ in range(self._recipe.epochs):
                yield self._build_batch(*self._sample_examples(), use_subgraph=not on_device)

    def _sample_examples(self) -> tuple[dict[Objective, _ExamplePair], _ExamplePair | None]:
        data, rng = self._data, self._rng
        if self._recipe.is_pair_model:
            return {"sets": sample_labelled_pairs(data, _MAX_BATCH_SIZE, rng)}, None
        rows = sample_rows(len(self._edges), _MAX_BATCH_SIZE, rng)
        positives, irreversible = self._edges.select_rows(rows), data.irreversible[rows]
        negatives, source_rows = sample_negatives(positives, "half", data, rng)
        existence: dict[Objective, _ExamplePair] = {"sets": (positives, negatives)}
        if data.pool is not None and "pool" in self.objectives:  # a pool entry's written direction is uninformative
            entries = data.pool.select_rows(sample_rows(len(data.pool), max(4 * len(rows), 1_000), rng))
            existence["pool"] = positives.to_undirected(), entries.to_undirected()
        if not self._recipe.directed:
            return existence, None
        return existence, (positives.select_rows(irreversible), negatives.select_rows(irreversible[source_rows]))

    def _build_batch(
        self, existence: dict[Objective, _ExamplePair], direction: _ExamplePair | None, use_subgraph: bool
    ) -> PaperBatch:
        """Omit the objectives that lack positives or negatives."""
        existence = {objective: pair for objective, pair in existence.items() if all(pair)}
        view = self._view
        node_indices: Ints = np.arange(self._data.node_count, dtype=np.int32)
        if use_subgraph and existence:
            view, node_indices = view.extract_subgraph(
                np.concatenate([edges.nodes for pair in existence.values() for edges in pair])
            )

        def to_examples(edges: Hyperedges, pair: _ExamplePair) -> RankedExamples:
            return RankedExamples(
                EdgeTensors(replace(edges, nodes=node_indices[edges.nodes]), view.device), len(pair[0])
            )

        examples = {
            objective: to_examples(prepare_for_pooling(Hyperedges.concatenate(pair), self._recipe.uses_sides), pair)
            for objective, pair in existence.items()
        }
        if direction is None or not all(direction):
            return PaperBatch(view, examples, None)
        sides = Hyperedges.concatenate(split_tails_and_heads(Hyperedges.concatenate(direction)))
        return PaperBatch(view, examples, to_examples(sides, direction))

    def _iterate_device_batches(self) -> Iterator[PaperBatch]:
        """A negative has its positive's size and sides, so only the members change between epochs."""
        edges, device = prepare_for_pooling(self._edges, self._recipe.uses_sides), self._view.device
        existence = EdgeTensors(Hyperedges.concatenate([edges, edges]), device)
        direction = None
        if self._recipe.directed and (reaction_count := int(self._data.irreversible.sum())):
            doubled = Hyperedges.concatenate([self._edges, self._edges])
            numbered = replace(doubled, nodes=np.arange(len(doubled.nodes), dtype=np.int32))
            sides = split_tails_and_heads(numbered.select_rows(np.tile(self._data.irreversible, 2)))
            direction = RankedExamples(EdgeTensors(Hyperedges.concatenate(sides), device), reaction_count)
        # `edges` has the entries of `self._edges`, unless pooling merged a node's two sides.
        positives = self._edges
        pooled_entries: Tensor | slice = slice(None)
        if len(edges.nodes) < len(positives.nodes):
            is_first = np.diff(positives.entry_rows * self._data.node_count + positives.nodes, prepend=-1) != 0
            pooled_entries = torch.as_tensor(np.flatnonzero(np.tile(is_first, 2)), device=device)
        positive_nodes = torch.as_tensor(positives.nodes, device=device)
        for negative_nodes in iterate_negative_nodes(
            positives, self._data.own_node_count, self._recipe.epochs, device, int(self._rng.integers(2**31))
        ):
            nodes = torch.cat([positive_nodes, negative_nodes])
            yield PaperBatch(
                self._view,
                {"sets": RankedExamples(existence.replace_nodes(nodes[pooled_entries]), len(edges))},
                direction and direction._replace(edges=direction.edges.replace_nodes(nodes[direction.edges.nodes])),
            )


def sample_rows(row_count: int, limit: int, rng: np.random.Generator) -> Ints:
    """Return all rows, or a sample of `limit` distinct ones if there are more."""
    return np.arange(row_count) if row_count <= limit else rng.choice(row_count, limit, replace=False)

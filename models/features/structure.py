"""Structure features of whole candidates: their difference fingerprints beside those of the known reactions.

The known reactions are the stored ones and, for metabolic chemistry that one organism has only once, the measured
enzyme reactions in the compound table. These features need no hyperedge of any member.
"""

from copy import copy
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from models.chemistry.compound_table import load_compound_table
from models.chemistry.equations import format_equation
from models.chemistry.fingerprints import NodeFingerprints
from models.chemistry.formulas import CARBON, UNBALANCED_COST, FormulaTable, create_balance_workspace, solve_balance
from models.chemistry.molecules import LEVELS
from models.chemistry.transformations import (
    DIRECTION_VOTE,
    FEATURE_COUNT,
    LEVEL_COUNT,
    MIN_AMOUNT,
    PARTNER_FEATURE_COUNT,
    REVERSIBLE_VOTE,
    SIMILARITY,
    SIZE,
    SYMMETRIC_COUNT,
    TEMPLATE_COUNT,
    Differences,
    build_template_index,
    compare_differences,
    compare_partners,
    compute_differences,
)
from models.core.arrays import Arrays, Bools, Floats, Ints, check_array, compute_offsets
from models.core.hyperedges import Hyperedges
from models.core.kernels import kernel
from models.core.members import MAX_MEMBERS
from models.core.threads import make_chunk_slices, map_in_parallel
from models.features.feature_group import CandidateBatch, FeatureGroup
from models.learning.dataset import Dataset
from models.learning.graph import CountGraph
from models.learning.scorer import SimilarTransformation

EXISTENCE_WIDTH = LEVEL_COUNT * REVERSIBLE_VOTE + PARTNER_FEATURE_COUNT + 1
DIRECTION_WIDTH = LEVEL_COUNT * (FEATURE_COUNT - SYMMETRIC_COUNT)
REVERSIBILITY_WIDTH = EXISTENCE_WIDTH + LEVEL_COUNT + DIRECTION_WIDTH

_ELEMENTS, _RADIUS_1 = LEVELS.index("elements"), LEVELS.index("radius 1")
_CHIRAL = LEVELS.index("radius 2 with chirality")
_MAX_BALANCE_COST = 4.0  # of `solve_balance`; larger coefficients balance by coincidence
_MAX_SPLIT_SIZE = 5  # members of a set without formulas whose every split is tried
_CHUNK_SIZE = 1000
_NO_REACTIONS = Hyperedges.from_sets([])


class StructureTable(NamedTuple):
    """The features of some reactions."""

    levels: Floats  # [reactions, levels, FEATURE_COUNT]
    partners: Floats  # [reactions, PARTNER_FEATURE_COUNT]
    nearest_templates: Ints  # [reactions, levels]
    spans_compartments: Bools

    @property
    def is_transformation(self) -> Bools:
        """False for pure transport, which changes no molecule."""
        return np.asarray(self.levels[:, :, SIZE].any(axis=1))

    @property
    def is_balanced(self) -> Bools:
        return np.asarray(self.levels[:, _ELEMENTS, SIZE] == 0)

    @property
    def existence_features(self) -> Floats:
        """[reactions, EXISTENCE_WIDTH], the same in both directions."""
        levels = self.levels[:, :, :REVERSIBLE_VOTE].reshape(-1, LEVEL_COUNT * REVERSIBLE_VOTE)
        return np.column_stack([levels, self.partners, self.spans_compartments])

    @property
    def direction_features(self) -> Floats:
        """[reactions, DIRECTION_WIDTH], negated by reversing a reaction."""
        return self.levels[:, :, SYMMETRIC_COUNT:].reshape(-1, DIRECTION_WIDTH)

    @property
    def reversibility_features(self) -> Floats:
        """[reactions, REVERSIBILITY_WIDTH], the same in both directions."""
        return np.hstack([self.existence_features, self.levels[:, :, REVERSIBLE_VOTE], np.abs(self.direction_features)])


IS_DIRECTION_VOTE = np.tile(np.arange(SYMMETRIC_COUNT, FEATURE_COUNT) == DIRECTION_VOTE, LEVEL_COUNT)
"""Marks the columns of `direction_features` that are the votes of similar reactions."""


def _index_fingerprints(data: Dataset, edges: Hyperedges) -> tuple[Hyperedges, NodeFingerprints]:
    """Return the fingerprints of the nodes in `edges`, and `edges` with indices into them."""
    nodes, indices = np.unique(edges.nodes, return_inverse=True)
    return replace(edges, nodes=indices.astype(np.int32)), data.collect_fingerprints(nodes)


def find_transport(data: Dataset, reactions: Hyperedges) -> Bools:
    """Return which reactions have members in several compartments."""
    compartments = data.get_compartment_indices(reactions.nodes)
    return reactions.count_entries(compartments != compartments[reactions.offsets[reactions.entry_rows]]) > 0


def select_structured(data: Dataset, candidates: Hyperedges) -> tuple[Ints, Hyperedges]:
    """Return the rows of the sorted `candidates` that have structure features, and those as reactions.

    Every member needs a structure. Missing sides and coefficients are taken from the element balance. A set without
    formulas gets the split that changes the fewest substructures, and a set that cannot balance is left out.
    """
    coefficients = candidates.coefficients.copy()
    is_eligible = _balance_coefficients(data.formulas, candidates.offsets, candidates.nodes, coefficients)
    rows = np.flatnonzero(is_eligible)
    if not len(rows):
        return rows, _NO_REACTIONS
    reactions = replace(candidates, coefficients=coefficients).select_rows(rows)
    has_structure = np.array([data.get_fingerprint(node) is not None for node in reactions.nodes.tolist()], bool)
    is_complete = reactions.count_entries(~has_structure) == 0
    needs_split = is_complete & ~reactions.directed
    for size in np.unique(reactions.sizes[needs_split]).tolist():
        is_selected = needs_split & (reactions.sizes == size)
        signs = _find_smallest_splits(*_index_fingerprints(data, reactions.select_rows(is_selected)), size)
        reactions.coefficients[is_selected[reactions.entry_rows]] = signs.ravel()
    is_kept = is_complete & (needs_split | reactions.two_sided)
    return rows[is_kept], reactions.select_rows(is_kept)


def _find_smallest_splits(sets: Hyperedges, fingerprints: NodeFingerprints, size: int) -> Floats:
    """Return the signs [sets, size] of each set's split with the smallest difference fingerprint."""
    splits = 1.0 - 2 * (np.arange(1, 2 ** (size - 1))[:, None] >> np.arange(size) & 1)
    repeated = sets.select_rows(np.repeat(np.arange(len(sets)), len(splits)))
    differences = compute_differences(replace(repeated, coefficients=np.tile(splits.ravel(), len(sets))), fingerprints)
    totals = np.concatenate([[0], np.cumsum(np.abs(differences.values), dtype=np.float64)])
    sizes = np.diff(totals[differences.offsets[::LEVEL_COUNT]])
    signs: Floats = splits[sizes.reshape(len(sets), len(splits)).argmin(axis=1)]
    return signs


@kernel
def _balance_coefficients(formulas: FormulaTable, offsets: Ints, nodes: Ints, coefficients: Floats) -> Bools:
    """Replace coefficients that are all 0 or all ±1, and do not conserve the heavy atoms, with small ones that do.

    Returns which rows then have sides, or lack a formula and are small enough to try every split.
    """
    workspace = create_balance_workspace(formulas.atoms.shape[1], 1)
    signs, is_eligible = np.empty(len(nodes), np.int8), np.zeros(len(offsets) - 1, np.bool_)
    for row in range(len(is_eligible)):
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        if not 2 <= size <= MAX_MEMBERS:
            continue
        has_sides, has_formulas, has_amounts = coefficients[start] != 0, True, False
        for entry in range(start, start + size):
            signs[entry] = np.sign(coefficients[entry])
            has_formulas &= formulas.known[nodes[entry]]
            has_amounts |= coefficients[entry] != signs[entry]
        is_eligible[row] = has_sides or (not has_formulas and size <= _MAX_SPLIT_SIZE)
        if not has_formulas or has_amounts:
            continue
        is_balanced = has_sides
        for element in range(CARBON, formulas.atoms.shape[1] if has_sides else 0):
            total = 0.0
            for entry in range(start, start + size):
                total += coefficients[entry] * formulas.atoms[nodes[entry], element]
            is_balanced &= abs(total) < 1e-6
        for attempt in range(0 if is_balanced else 2):  # without protons, then with them if that is possible too
            cost = solve_balance(workspace, formulas, nodes, signs, start, size, attempt == 1)
            if cost == UNBALANCED_COST:
                break
            if cost <= _MAX_BALANCE_COST:
                coefficients[start : start + size] = workspace.solutions[0, :size]
                is_eligible[row] = True
    return is_eligible


class _MeasuredReactions(NamedTuple):
    reactions: Hyperedges  # with indices into `names`
    names: list[str]
    differences: Differences


@cache
def _load_measured_reactions() -> _MeasuredReactions:
    table = load_compound_table()
    offsets, columns, values = (table.arrays[f"reaction_{part}"] for part in ("offsets", "columns", "values"))
    rows, indices = np.unique(columns, return_inverse=True)
    reactions = Hyperedges.from_sizes(np.diff(offsets), indices, values, np.ones(len(offsets) - 1, bool))
    fingerprints = NodeFingerprints.from_list(list(map(table.get_fingerprint, rows.tolist())))
    names = [table.get_text("name", row) or table.get_text("smiles", row) or "" for row in rows.tolist()]
    return _MeasuredReactions(reactions, names, compute_differences(reactions, fingerprints))


def _read_differences(arrays: Arrays, reaction_count: int) -> Differences:
    """Validate stored arrays, since kernels do not check bounds."""
    offsets, keys, values = differences = Differences(*(arrays[name] for name in Differences._fields))
    check_array("differences.offsets", offsets, np.int64, reaction_count * LEVEL_COUNT + 1)
    check_array("differences.keys", keys, np.int32, offsets[-1])
    check_array("differences.values", values, np.float32, offsets[-1])
    if offsets[0] or (np.diff(offsets) < 0).any() or not (np.abs(values) > MIN_AMOUNT / 2).all():
        raise ValueError("`differences` has offsets that decrease, or a value that is zero or NaN")
    return differences


class StructureFeatures:
    """Computes structure features. Thread-safe."""

    def __init__(self, data: Dataset, precomputed: Arrays) -> None:
        self.data = data
        stored, measured = _read_differences(precomputed, len(data.edges)), _load_measured_reactions()
        undirected = np.zeros(len(measured.reactions), bool)  # a measured equilibrium has no direction
        self._index = build_template_index(
            stored.concatenate(measured.differences),
            np.concatenate([data.edges.two_sided, undirected]),
            np.concatenate([data.edges.reversible, undirected]),
        )

    @staticmethod
    def precompute_arrays(data: Dataset) -> Arrays:
        """Compute the `Differences` of `data.edges`, so that loading a model parses no SMILES."""
        rows, reactions = select_structured(data, data.edges)
        differences = compute_differences(*_index_fingerprints(data, reactions))
        entry_counts = np.zeros((len(data.edges), LEVEL_COUNT), np.int64)
        entry_counts[rows] = np.diff(differences.offsets).reshape(-1, LEVEL_COUNT)
        return differences._replace(offsets=compute_offsets(entry_counts.ravel()))._asdict()

    def extend_nodes(self, data: Dataset) -> StructureFeatures:
        extended = copy(self)
        extended.data = data
        return extended

    def compute_features(self, reactions: Hyperedges, masked_edges: Ints | None = None) -> StructureTable:
        """Compute the features of reactions from `select_structured`.

        Args:
            reactions: Directed hyperedges whose members all have structures.
            masked_edges: Per reaction, the stored hyperedge to leave out, or -1. By default a stored one masks itself.
        """
        masks = self.data.index.find_rows(reactions.keys) if masked_edges is None else masked_edges
        indexed, fingerprints = _index_fingerprints(self.data, reactions)
        is_transport = find_transport(self.data, reactions)

        def compute_chunk(rows: slice) -> StructureTable:
            chunk = indexed.select_rows(rows)
            levels, templates = compare_differences(self._index, compute_differences(chunk, fingerprints), masks[rows])
            return StructureTable(levels, compare_partners(chunk, fingerprints), templates, is_transport[rows])

        if len(reactions) <= _CHUNK_SIZE:
            return compute_chunk(slice(None))
        chunks = map_in_parallel(compute_chunk, make_chunk_slices(len(reactions), _CHUNK_SIZE))
        return StructureTable(*map(np.concatenate, zip(*chunks, strict=True)))

    def find_similar_transformation(self, reaction: Hyperedges) -> SimilarTransformation | None:
        """Return the known reaction nearest to one reaction at radius 1, unless one is identical at radius 2."""
        table, masked_edge = self.compute_features(reaction), self.data.index.find_rows(reaction.keys)[0]
        is_identical = table.nearest_templates[0, _CHIRAL] >= 0 and table.levels[0, _CHIRAL, SIMILARITY] > 0.999
        level = _CHIRAL if is_identical or table.levels[0, _RADIUS_1, SIZE] == 0 else _RADIUS_1
        if (template := table.nearest_templates[0, level]) < 0:
            return None
        rows = np.flatnonzero(self._index.reaction_templates[:, level] == template)
        row, similarity = int(rows[rows != masked_edge][0]), round(float(table.levels[0, level, SIMILARITY]), 4)
        if row < len(self.data.edges):
            return SimilarTransformation(similarity, row, None)
        measured = _load_measured_reactions()
        equation = format_equation(measured.reactions, row - len(self.data.edges), measured.names)
        return SimilarTransformation(similarity, None, equation)


class PoolStructureFeatures(FeatureGroup):
    """Structure features for the pool networks, which must learn their own use of them.

    A pool's entries are real chemistry, and one that repeats a stored reaction in another compartment seldom belongs.
    """

    key = "pool_structure"
    name = "molecular structure"
    pool_only = True
    _FEATURES = (SIZE, TEMPLATE_COUNT, SIMILARITY)
    _LEVELS = (_RADIUS_1, _CHIRAL, LEVELS.index("molecule"))
    width = 1 + len(_LEVELS) * len(_FEATURES)

    def __init__(self, data: Dataset, precomputed: Arrays) -> None:
        self._data = data

    @staticmethod
    def is_applicable(data: Dataset) -> bool:
        if data.pool is None or not (data.learns_pool_ranking and data.is_chemical):
            return False
        return any(map(data.get_fingerprint, range(data.own_node_count)))

    @cached_property
    def _extractor(self) -> StructureFeatures:
        return StructureFeatures(self._data, StructureFeatures.precompute_arrays(self._data))

    def compute_features(self, graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
        candidates = Hyperedges.from_sizes(np.diff(batch.offsets), batch.nodes, batch.amounts)
        rows, reactions = select_structured(self._data, candidates)
        levels = self._extractor.compute_features(reactions, batch.masked_edges[rows]).levels
        values = np.zeros((len(candidates), self.width), np.float32)
        values[rows, 0] = 1
        values[rows, 1:] = levels[:, self._LEVELS][:, :, self._FEATURES].reshape(-1, self.width - 1)
        features[:, column : column + self.width] = values[candidates.entry_rows]

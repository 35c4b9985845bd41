"""A model's pool under the settings of one fill: allowed candidates, their costs, and their order."""

import numpy as np

from models.chemistry.identifiers import MetaboliteIndex
from models.core.arrays import Bools, Floats, Ints
from models.core.errors import InvalidInputError
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import DEFAULT_BOUND
from models.gapfilling.conservation import compute_mass_gains
from models.gapfilling.costs import EXCHANGE_COST, compute_reaction_costs, find_usable_columns
from models.gapfilling.directions import estimate_direction_probabilities
from models.gapfilling.formatting import format_name_list
from models.gapfilling.network import FORWARDS, FluxNetwork
from models.gapfilling.schemas import FillSettings
from models.gapfilling.solver import SolverDeadline
from models.prediction.context import PredictionContext
from models.prediction.suggestion import Suggester

DEFAULT_TOP = 25
MIN_DEFAULT_SCORE = 0.5
_ADDED_TRUST = 100.0  # in a conflict of masses, a reaction that growth requires is never the one at fault


class FillPool:
    """The pool as configured for one fill. Arrays are indexed by pool row."""

    def __init__(
        self, context: PredictionContext, suggester: Suggester, settings: FillSettings, has_objective: bool
    ) -> None:
        assert context.model.pool is not None
        assert context.data.pool is not None
        self._context = context
        self._suggester = suggester
        self._only_likely = settings.top is None
        self.pool = context.model.pool
        self.edges = context.data.pool
        self.ranked = suggester.get_ranked_pool()
        self.top = (0 if has_objective else DEFAULT_TOP) if settings.top is None else settings.top
        self.ids = [self.pool.get_edge_id(row) for row in range(len(self.edges))]
        self.notes: list[str] = []
        self.unbalanced = np.zeros(len(self.ids), bool) if self.pool.unbalanced is None else self.pool.unbalanced

        curated = np.maximum(self.pool.flux_bounds[:, ::-1] * (1, -1), 0)
        self.capacity: Floats = np.where(self.ranked.curated[:, None], curated, DEFAULT_BOUND)
        """[rows, 2]: the maximum flux forwards and backwards."""

        self.allowed = self.capacity.any(axis=1) & (self.edges.directed == self.edges.directed.any())
        self.allowed[list(self._resolve_ids(settings.forbid, "forbidden").values())] = False
        self._weights = np.zeros(len(self.ids))
        for id, row in self._resolve_ids(list(settings.weights), "weighted").items():
            self._weights[row] = settings.weights[id]
        if any(settings.weights.values()) and not self._weights.any():
            raise InvalidInputError(
                f"None of the weights is for a reaction that the pool could add: they are for "
                f"{format_name_list([id[:60] for id in settings.weights])}, and the pool has "
                f"{format_name_list(self.ids)}.",
                code="unmatched_weights",
            )

    @property
    def lacks_modelseed_reactions(self) -> bool:
        """Whether the draft has ModelSEED's ids, and the pool is from another database."""
        is_seed_pool = 2 * sum(id.startswith("rxn") for id in self.ids) > len(self.ids)
        return not is_seed_pool and MetaboliteIndex(self._context.hypergraph.nodes).uses_seed

    def build_growth_costs(self, network: FluxNetwork, deadline: SolverDeadline) -> Floats:
        """Return the cost of each column, or infinity if it must not be added or cannot carry flux."""
        allowed = (network.capacity > 0) & ~network.find_variants_of_draft()
        network.view_by_candidate(allowed)[np.flatnonzero(~self.allowed | self.unbalanced)] = False
        rows = self._get_rows(network, find_usable_columns(network, allowed))
        probability = np.zeros(network.column_count)
        network.view_by_candidate(probability)[rows] = self._estimate_directions(network, rows)
        network.view_by_candidate(probability)[network.first_exchange :, FORWARDS] = 1
        usable = find_usable_columns(network, allowed & (probability > 0))
        rows = self._get_rows(network, usable)
        network.view_by_candidate(usable)[rows[~self._is_conserving(network, rows, deadline)]] = False

        known = self._context.data.formulas.known
        lacks_formula = (self.edges.count_entries(~known[self.edges.nodes]) > 0) & known.any()
        costs = np.full(network.column_count, EXCHANGE_COST)
        reaction_costs = compute_reaction_costs(self.ranked.score, self._weights, lacks_formula)
        network.view_by_candidate(costs)[: network.first_exchange] = reaction_costs[:, None]
        return np.where(usable, costs - np.log(np.where(usable, probability, 1)), np.inf)

    def find_open_directions(self, network: FluxNetwork, rows: Ints) -> Bools:
        """Return a mask [rows, 2] of the directions that have evidence."""
        return self._estimate_directions(network, rows) > 0

    def select_conserving_rows(self, network: FluxNetwork, rows: Ints, added: Ints, deadline: SolverDeadline) -> Ints:
        """Return the `rows` that conserve matter together with the draft and the `added` rows."""
        return rows[self._is_conserving(network, rows, deadline, added)]

    def _is_conserving(
        self, network: FluxNetwork, rows: Ints, deadline: SolverDeadline, added: Ints | None = None
    ) -> Bools:
        added = rows[:0] if added is None else added
        scores = np.concatenate([self.ranked.score[rows], np.full(len(added), _ADDED_TRUST)])
        gains = compute_mass_gains(
            network, self._context.data.formulas, np.concatenate([rows, added]), scores, deadline
        )
        is_conserving: Bools = gains[network.get_column(rows, FORWARDS)] == 0
        return is_conserving

    def _estimate_directions(self, network: FluxNetwork, rows: Ints) -> Floats:
        return estimate_direction_probabilities(self._context, self.ranked, network, rows)

    def _get_rows(self, network: FluxNetwork, columns: Bools) -> Ints:
        return np.flatnonzero(network.view_by_candidate(columns)[: network.first_exchange].any(axis=1))

    def get_rows_to_add(self, selected: Ints) -> Ints:
        """Return the rows to add by rank, best first, excluding `selected`."""
        rows = self.get_ranked_rows(selected)
        return rows[self.ranked.score[rows] > MIN_DEFAULT_SCORE] if self._only_likely else rows

    def get_ranked_rows(self, selected: Ints) -> Ints:
        """Return the allowed rows, best first, with at most one per node set that is neither stored nor `selected`.

        Rank alone does not justify a second reaction on the same metabolites, such as the reverse of one.
        """
        rows: Ints = self.ranked.order[self.allowed[self.ranked.order]]
        used_keys = np.concatenate([self._context.hypergraph.edges.keys, self.edges.keys[selected]])
        rows = rows[~np.isin(self.edges.keys[rows], used_keys)]
        return rows[np.sort(np.unique(self.edges.keys[rows], return_index=True)[1])]

    def get_ids(self, rows: Ints) -> list[str]:
        return [self.ids[row] for row in rows]

    def orient_rows(self, rows: Ints) -> Hyperedges:
        return self._suggester.get_oriented_edges(self.get_ids(rows))

    def _resolve_ids(self, ids: list[str], action: str) -> dict[str, int]:
        if not ids:
            return {}
        index = {id: row for row, id in enumerate(self.ids)}
        rows = {id: index.get(id, index.get(id.removeprefix("R_"), -1)) for id in ids}
        if missing := [id[:60] for id, row in rows.items() if row < 0]:
            self.notes.append(f"Not among the pool's candidates, and so not {action}: {format_name_list(missing)}.")
        return {id: row for id, row in rows.items() if row >= 0}

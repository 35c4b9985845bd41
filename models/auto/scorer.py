"""Score candidates with the networks that `auto` trained."""

from copy import copy

import numpy as np
from scipy.special import expit

from models.auto.explanation import explain_candidate
from models.auto.network import MemberNetwork
from models.auto.structure_model import LogitTerms, StructureModel, compute_feasibility
from models.core.arrays import Arrays, Bools, Floats, Ints, select_by_prefix
from models.core.errors import HyperfillError
from models.core.hyperedges import Hyperedges
from models.core.threads import make_chunk_slices, map_in_parallel
from models.features.feature_group import CandidateBatch
from models.features.table import FeatureExtractor
from models.learning.dataset import Dataset
from models.learning.dataset_extension import ExtendedDataset
from models.learning.scorer import Explanation, RankingTask, Scorer, ScoringTask
from models.learning.settings import TrainingSettings

POOL_FOLDS = 4
"""Pool entries are also training negatives, so each is ranked by a network that did not train on its fold."""

STORED_FOLDS = 2
"""A network memorises its positives, especially doubtful ones, so stored hyperedges are also scored out of fold."""

_LOGIT, _REVERSIBILITY, _PENALTY = range(3)  # the columns of `_run_network`
_MIN_FEASIBILITY = 1e-12
_CHUNK_SIZE = 1000  # candidates whose features are in memory at once, per thread


def assign_folds(candidates: Hyperedges, fold_count: int) -> Ints:
    """Return each candidate's fold, from the hash of its node set."""
    return (candidates.keys % np.uint64(fold_count)).astype(np.int64)


def load(learned: Arrays, data: Dataset, settings: TrainingSettings) -> Scorer:
    return AutoScorer(learned, data)


class AutoScorer(Scorer):
    def __init__(self, learned: Arrays, data: Dataset) -> None:
        self._extractor = FeatureExtractor(data, select_by_prefix("evidence", learned))
        names = {name.partition(".")[0] for name in learned} - {"evidence", "data", "structure"}
        self._networks = {name: MemberNetwork.from_arrays(select_by_prefix(name, learned)) for name in names}
        if any(len(network.centre) != self._extractor.width for network in self._networks.values()):
            raise HyperfillError("The model's network input width does not match its feature count. Train it again.")
        structure_arrays = select_by_prefix("structure", learned)
        self._structure = StructureModel(structure_arrays, data) if structure_arrays else None
        self._directed = data.is_directed
        self._predicts_reversibility = bool(data.edges.reversible.any() and data.irreversible.any())
        self.masks_stored_edges = all(f"stored{fold}" in names for fold in range(STORED_FOLDS))
        self.uses_structures = self._structure is not None

    def extend_nodes(self, data: ExtendedDataset) -> Scorer:
        extended = copy(self)
        extended._extractor = self._extractor.extend_nodes(data)
        extended._structure = self._structure and self._structure.extend_nodes(data)
        return extended

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        outputs = np.empty((len(candidates), 3), np.float32)
        for name, rows in self._select_networks(candidates, task):
            subset = candidates if rows is None else candidates.select_rows(rows)
            bidirectional = subset.directed if task == "pool" else subset.reversible
            values = self._run_network(name, subset)
            if bidirectional.any():
                backwards = self._run_network(name, _reverse_reactions(subset.select_rows(bidirectional)))
                values[bidirectional] = (values[bidirectional] + backwards) / 2
            outputs[slice(None) if rows is None else rows] = values
        return self._compute_terms(candidates, task).combine_logits(outputs[:, _LOGIT]) + outputs[:, _PENALTY]

    def score_completion(self, candidates: Hyperedges, added_nodes: Ints) -> Floats:
        if "completions" not in self._networks:
            return self.score_existence(candidates)
        logits = self._run_network("completions", candidates, added_nodes)[:, _LOGIT]
        return self._compute_terms(candidates, "completions").combine_logits(logits)

    def score_orientation(self, reactions: Hyperedges) -> Floats:
        forwards, backwards = self._run_both_directions("direction", reactions)[:, :, _LOGIT]
        return self._compute_terms(reactions, "direction").combine_logits((forwards - backwards) / 2)

    def score_reversibility(self, reactions: Hyperedges) -> Floats | None:
        if not self._predicts_reversibility:
            return None
        logits: Floats = self._run_both_directions("direction", reactions).mean(axis=0)[:, _REVERSIBILITY]
        return (
            self._structure.compute_direction_terms(reactions)[1].combine_logits(logits) if self._structure else logits
        )

    def score_arrangement(self, reactions: Hyperedges) -> Floats:
        if "sides" not in self._networks:
            return super().score_arrangement(reactions)
        logits = self._run_both_directions("sides", reactions).mean(axis=0)[:, _LOGIT]
        return self._compute_terms(reactions, "completions").combine_logits(
            logits
        )  # splits are alternatives, as those are

    def find_structured(self, candidates: Hyperedges) -> Bools:
        return self._structure.find_structured(candidates) if self._structure else super().find_structured(candidates)

    def estimate_feasibility(self, candidates: Hyperedges) -> Floats:
        if self._structure is None or not candidates.coefficients.any():
            return super().estimate_feasibility(candidates)
        ln_gamma, reversibility = self._structure.compute_claimed_ln_gamma(candidates), np.full(len(candidates), 0.5)
        is_uphill = ln_gamma > 0
        if is_uphill.any() and (logits := self.score_reversibility(candidates.select_rows(is_uphill))) is not None:
            reversibility[is_uphill] = expit(logits)
        return compute_feasibility(ln_gamma, reversibility)

    def explain_scores(
        self, candidates: Hyperedges, scoring_task: ScoringTask, added_nodes: Ints | None = None
    ) -> list[Explanation]:
        def explain_row(row: int) -> Explanation:
            rows = slice(row, row + 1)
            added_node = None if added_nodes is None else added_nodes[rows]
            return self._explain_candidate(candidates.select_rows(rows), scoring_task, added_node)

        return map_in_parallel(explain_row, range(len(candidates)))

    def _explain_candidate(self, candidate: Hyperedges, task: ScoringTask, added_node: Ints | None) -> Explanation:
        name = "direction" if task == "direction" else self._select_networks(candidate, task)[0][0]
        views = [(candidate, 1.0)]
        if task == "inventions":  # generated candidates are ranked before they have sides
            views = [(candidate.to_undirected(), 1.0)]
        elif task == "direction" or (candidate.directed if task == "pool" else candidate.reversible)[0]:
            views = [(candidate, 0.5), (_reverse_reactions(candidate), -0.5 if task == "direction" else 0.5)]
        terms = self._compute_terms(candidate, task)
        energy_effect = terms.energy[0]
        if task == "fakes":
            energy_effect = np.log(max(self.estimate_feasibility(candidate)[0], _MIN_FEASIBILITY))
        explanation = explain_candidate(
            self._extractor,
            self._networks[name],
            self._networks[self._select_networks(candidate, "fakes")[0][0]],
            self._build_batch(candidate, added_node),
            [(self._build_batch(view, added_node), weight) for view, weight in views],
            include_pool=task == "pool",
            apply_penalty=_is_existence_network(name),
            reversible=bool(candidate.reversible[0]),
            combine_logits=terms.combine_logits,
            other_effects={"molecular structure": float(terms.structure[0]), "Gibbs energy": float(energy_effect)},
        )
        if self._structure:
            explanation.similar_transformation = self._structure.find_similar_transformation(candidate)
        return explanation

    def _compute_terms(self, candidates: Hyperedges, task: ScoringTask) -> LogitTerms:
        """Return what the structure model adds to the network's logit for `task`."""
        if self._structure is None or task in ("inventions", "pool"):  # the pool networks have their own features
            return LogitTerms.create_neutral(len(candidates))
        if task == "direction":
            return self._structure.compute_direction_terms(candidates)[0]
        return self._structure.compute_existence_terms(candidates, is_ranking=task != "fakes")

    def _select_networks(self, candidates: Hyperedges, task: RankingTask) -> list[tuple[str, Ints | None]]:
        """Return (network name, rows) for each network that scores `candidates`. Rows are None for all candidates."""
        if task == "pool" and "pool0" in self._networks:
            folds = assign_folds(candidates, POOL_FOLDS)
            return [(f"pool{fold}", np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
        if task == "fakes":
            data, names = (
                self._extractor.data,
                ["fakes", "new_nodes", *(f"stored{fold}" for fold in range(STORED_FOLDS))],
            )
            choices = np.zeros(len(candidates), np.int64)
            if "new_nodes" in self._networks and isinstance(data, ExtendedDataset):
                choices[candidates.count_entries(candidates.nodes > data.unknown_node) > 0] = 1
            if self.masks_stored_edges and (is_stored := data.index.find_rows(candidates.keys) >= 0).any():
                choices[is_stored] = 2 + assign_folds(candidates, STORED_FOLDS)[is_stored]
            if choices.any():
                return [(names[choice], np.flatnonzero(choices == choice)) for choice in np.unique(choices)]
        return [(task if task in self._networks else "fakes", None)]

    def _run_both_directions(self, name: str, reactions: Hyperedges) -> Floats:
        both_directions = Hyperedges.concatenate([reactions, _reverse_reactions(reactions)])
        return self._run_network(name, both_directions).reshape(2, -1, 3)

    def _build_batch(self, candidates: Hyperedges, added: Ints | None = None) -> CandidateBatch:
        if not self._directed and candidates.coefficients.any():
            candidates = candidates.to_undirected()
        return self._extractor.build_batch(candidates, added_nodes=added)

    def _run_network(self, name: str, candidates: Hyperedges, added: Ints | None = None) -> Floats:
        """Return [candidates, 3]: the network's two outputs and the balance penalty."""

        def score_chunk(rows: slice) -> Floats:
            subset = candidates if len(candidates) <= _CHUNK_SIZE else candidates.select_rows(rows)
            batch = self._build_batch(subset, None if added is None else added[rows])
            features = self._extractor.extract_features(batch, name.startswith("pool"))
            outputs = np.zeros((len(subset), 3), np.float32)
            if _is_existence_network(name):
                outputs[:, _PENALTY] = self._extractor.compute_balance_penalty(features, batch.offsets)
            network = self._networks[name]
            outputs[:, :_PENALTY] = network(network.standardise_features(features), batch.offsets).logits
            return outputs

        if len(candidates) <= _CHUNK_SIZE:
            return score_chunk(slice(None))
        return np.concatenate(map_in_parallel(score_chunk, make_chunk_slices(len(candidates), _CHUNK_SIZE)))


def _is_existence_network(network_name: str) -> bool:
    return network_name.startswith(("fakes", "stored", "new_nodes"))


def _reverse_reactions(reactions: Hyperedges) -> Hyperedges:
    return reactions.swap_sides().to_sorted()

"""The networks that `auto` trains, with their examples and schedules."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from zlib import crc32

import numpy as np
from threadpoolctl import threadpool_limits

from models.auto import examples
from models.auto.examples import GroupedExamples, Rng
from models.auto.network import MemberNetwork
from models.auto.optimiser import OptimiserSchedule, optimise_network
from models.auto.scorer import POOL_FOLDS, STORED_FOLDS, assign_folds
from models.auto.structure_training import fit_structure_model
from models.core.arrays import Arrays, Floats, Ints, add_key_prefix, compute_offsets, select_by_prefix
from models.core.members import MAX_MEMBERS
from models.core.threads import (
    ProgressCallback,
    make_chunk_slices,
    map_in_parallel,
    run_tasks_concurrently,
    scale_progress,
)
from models.features.feature_group import FeatureGroup
from models.features.node_features import NodeSimilarityFeatures
from models.features.structure import StructureFeatures
from models.features.table import FEATURE_GROUPS, FeatureExtractor, precompute_feature_arrays, recompute_feature_arrays
from models.learning.dataset import Dataset
from models.learning.settings import TrainingSettings


class _Hyperparameters(NamedTuple):
    positive_count: int  # stored hyperedges to sample, each with its negatives
    epochs: int
    prior_strength: float  # weight decay is this divided by the distinct positive count
    parent: str = ""  # the network to warm-start from if none with this name exists


_HYPERPARAMETERS = {
    "fakes": _Hyperparameters(8000, 6, 500),
    "stored": _Hyperparameters(1600, 5, 350),
    "direction": _Hyperparameters(3000, 10, 1500),
    "sides": _Hyperparameters(1200, 5, 700),
    "completions": _Hyperparameters(2500, 4, 2000, parent="fakes"),
    "inventions": _Hyperparameters(2000, 6, 2000, parent="fakes"),
    "new_nodes": _Hyperparameters(5000, 4, 500, parent="fakes"),
    "pool": _Hyperparameters(8000, 5, 1200, parent="fakes"),
}
_WARM_START_RATE_FACTOR, _WARM_START_POSITIVE_FACTOR = 0.5, 0.4  # multipliers of the defaults
_MAX_WEIGHT_DECAY = 5.0  # more would erase everything learned from a tiny hypergraph
_MAX_SUBSAMPLES, _EDGE_DROPOUT = 6, 0.2
_GENERATION_FOLDS = 5
_MAX_NODE_MASKS = 16
_TYPICAL_EDGE_SIZE = 10  # features have a row per member, so larger hyperedges get fewer examples
_CHUNK_SIZE = 1000
_DIFFERENCES_PREFIX = "structure.differences"
_EDGE_COUNT_KEY = "data.size"  # the number of hyperedges in the first training run
_MIN_WARM_START_FRACTION = 0.65  # of the hyperedges; a validation run on fewer is a poor warm start

_TrainingTask = Callable[[Rng, ProgressCallback], Arrays]


class _FeaturisedExamples(NamedTuple):
    examples: GroupedExamples
    features: Floats  # one row per member of each candidate
    offsets: Ints  # where each candidate's rows start


def fit(
    data: Dataset,
    settings: TrainingSettings,
    progress: ProgressCallback,
    feature_groups: Sequence[type[FeatureGroup]] = FEATURE_GROUPS,
) -> Arrays:
    """Train the networks that evaluation scores, and the structure model if the nodes are compounds."""
    learned = add_key_prefix("evidence", precompute_feature_arrays(data, feature_groups))
    learned |= {_EDGE_COUNT_KEY: np.array([len(data.edges)])} | _precompute_differences(data)
    trainer = _AutoTrainer(data, settings, learned)
    tasks = [trainer.train_existence, *trainer.structure_tasks, *trainer.directed_tasks]
    trainer.run_tasks(tasks, scale_progress(progress, 0, 0.7))
    return trainer.run_tasks(trainer.pool_tasks, scale_progress(progress, 0.7, 1))


def refit(
    validation_arrays: Arrays | None, data: Dataset, settings: TrainingSettings, progress: ProgressCallback
) -> Arrays:
    """Continue training the networks in `validation_arrays` on all of `data`, and train those that evaluation skips.

    The structure model keeps its trees, and compares candidates with all of `data`.
    """
    if validation_arrays is None or validation_arrays[_EDGE_COUNT_KEY][0] < _MIN_WARM_START_FRACTION * len(data.edges):
        trainer = _AutoTrainer(data, settings, fit(data, settings, scale_progress(progress, 0, 0.5)))
        return trainer.run_tasks(trainer.final_tasks, scale_progress(progress, 0.5, 1))
    evidence = recompute_feature_arrays(select_by_prefix("evidence", validation_arrays), data)
    learned = validation_arrays | add_key_prefix("evidence", evidence) | _precompute_differences(data)
    trainer = _AutoTrainer(data, settings, learned)
    return trainer.run_tasks(
        [*trainer.pool_tasks, *trainer.final_tasks, trainer.train_existence, *trainer.directed_tasks], progress
    )


def _precompute_differences(data: Dataset) -> Arrays:
    """Return nothing unless some stored reaction changes molecules with known structures."""
    differences = StructureFeatures.precompute_arrays(data) if data.is_chemical else {}
    return add_key_prefix(_DIFFERENCES_PREFIX, differences) if len(differences.get("keys", ())) else {}


class _AutoTrainer:
    """Each task trains a network, warm-starting from the one with the same name in `learned` if present."""

    def __init__(self, data: Dataset, settings: TrainingSettings, learned: Arrays) -> None:
        self._data, self._settings, self._learned = data, settings, learned
        self._extractor = FeatureExtractor(data, select_by_prefix("evidence", learned))

    @property
    def pool_tasks(self) -> list[_TrainingTask]:
        return [self.train_pool_folds] if self._data.pool is not None and self._data.learns_pool_ranking else []

    @property
    def structure_tasks(self) -> list[_TrainingTask]:
        return [self.train_structure] if select_by_prefix(_DIFFERENCES_PREFIX, self._learned) else []

    @property
    def directed_tasks(self) -> list[_TrainingTask]:
        if not self._data.irreversible.any():
            return []
        pool = self._data.pool
        directed_only = self._settings.suggest_only and pool is not None and pool.directed.all()
        return [self.train_direction] if directed_only else [self.train_sides, self.train_direction]

    @property
    def final_tasks(self) -> list[_TrainingTask]:
        generation_tasks: list[_TrainingTask] = [self.train_generation] if self._data.pool is None else []
        if self._settings.suggest_only:
            return generation_tasks
        new_node_tasks = [self.train_new_nodes] if self._extractor.has_group(NodeSimilarityFeatures) else []
        return [self.train_completion, self.train_stored_folds, *generation_tasks, *new_node_tasks]

    @property
    def _seed_labels(self) -> dict[_TrainingTask, bytes]:
        """The label hashed into each task's seed. Changing one changes every network that the task trains."""
        return {
            self.train_existence: b"fakes",
            self.train_stored_folds: b"stored",
            self.train_direction: b"direction",
            self.train_sides: b"sides",
            self.train_completion: b"completions",
            self.train_generation: b"inventions",
            self.train_pool_folds: b"pool",
            self.train_new_nodes: b"new_nodes",
            self.train_structure: b"structure",
        }

    def run_tasks(self, tasks: list[_TrainingTask], progress: ProgressCallback) -> Arrays:
        """Run `tasks` in parallel, and return all learned arrays."""
        seed = self._settings.seed, len(self._data.edges)
        seeded = [partial(task, np.random.default_rng([*seed, crc32(self._seed_labels[task])])) for task in tasks]
        with threadpool_limits(1, "blas"):  # the matrices are small, and the tasks already use all cores
            for arrays in run_tasks_concurrently(seeded, progress):
                self._learned = self._learned | arrays
        return self._learned

    def train_existence(self, rng: Rng, progress: ProgressCallback) -> Arrays:
        return self._train_network("fakes", self._sample_existence("fakes", None, rng, progress), rng, progress)

    def _sample_existence(
        self, name: str, held_out_fold: int | None, rng: Rng, progress: ProgressCallback
    ) -> list[_FeaturisedExamples]:
        """Sample examples from the data and, if it is small, from subsamples of it.

        Subsamples limit memorisation of repeated positives. They also have zero-degree nodes to put into negatives:
        without those, a network learns that any candidate whose members are in no other hyperedge is real. The
        networks for stored hyperedges share a calibrator with "fakes", so they get as many subsamples.
        """
        data, parts = self._data, []
        subsample_count = int(np.clip(self._get_positive_count("fakes") // len(data.edges), 1, _MAX_SUBSAMPLES))
        for index in range(subsample_count):
            if index:
                data = self._data.drop_edges(np.flatnonzero(rng.random(len(self._data.edges)) < _EDGE_DROPOUT))
            row_mask = assign_folds(data.edges, STORED_FOLDS) != held_out_fold
            if row_mask.any():
                count = self._get_positive_count(name) // subsample_count
                sampled = examples.sample_existence_examples(data, count, rng, row_mask)
                parts.append(self._extract_features(sampled, data, progress))
        return parts

    def train_structure(self, rng: Rng, progress: ProgressCallback) -> Arrays:
        differences = select_by_prefix(_DIFFERENCES_PREFIX, self._learned)
        return add_key_prefix("structure", fit_structure_model(self._data, differences, rng, progress))

    def train_stored_folds(self, rng: Rng, progress: ProgressCallback) -> Arrays:
        networks: Arrays = {}
        for fold in range(STORED_FOLDS):
            fold_progress = scale_progress(progress, fold / STORED_FOLDS, (fold + 1) / STORED_FOLDS)
            parts = self._sample_existence("stored", fold, rng, fold_progress)
            trained = self._train_network("stored", parts, rng, fold_progress)
            networks |= add_key_prefix(f"stored{fold}", select_by_prefix("stored", trained))
        return networks

    def train_new_nodes(self, rng: Rng, progress: ProgressCallback) -> Arrays:
        """Train the network for candidates with a node that only a request describes, by masking whole nodes."""
        parts, remaining_count = [], self._get_positive_count("new_nodes")
        for _ in range(_MAX_NODE_MASKS):
            sampled, subsample = examples.sample_new_node_examples(self._data, remaining_count, rng)
            if len(sampled.groups) and len(subsample.edges):
                parts.append(self._extract_features(sampled, subsample, progress))
                if (remaining_count := remaining_count - int(sampled.labels.sum())) <= 0:
                    break
        return self._train_network("new_nodes", parts, rng, progress)

    def train_direction(self, rng: Rng, progress: ProgressCallback) -> Arrays:
        return self._sample_and_train("direction", examples.sample_direction_examples, rng, progress)

    def train_sides(self, rng: Rng, progress: ProgressCallback) -> Arrays:
        return self._sample_and_train("sides", examples.sample_side_examples, rng, progress)

    def train_completion(self, rng: Rng, progress: ProgressCallback) -> Arrays:
        return self._sample_and_train("completions", examples.sample_completion_examples, rng, progress)

    def train_generation(self, rng: Rng, progress: ProgressCallback) -> Arrays:
        """Train on candidates generated with one fold held out: only those match the distribution at
        prediction time.
        """
        data = self._data
        folds = rng.permutation(len(data.edges)) % _GENERATION_FOLDS
        if data.has_times:
            folds[np.argsort(-data.first_times, kind="stable")] = np.sort(folds)
        parts = []
        for fold in range(1 if len(data.edges) > 20_000 else 2 if data.has_times else _GENERATION_FOLDS):
            subsample = data.drop_edges(np.flatnonzero(folds == fold))
            generated = examples.sample_generation_examples(
                subsample, data, self._get_positive_count("inventions"), rng
            )
            parts.append(self._extract_features(generated, subsample, progress))
        return self._train_network("inventions", parts, rng, progress)

    def train_pool_folds(self, rng: Rng, progress: ProgressCallback) -> Arrays:
        sampled = examples.sample_pool_examples(self._data, self._get_positive_count("pool"), rng)
        _, features, offsets = self._extract_features(sampled, self._data, progress, include_pool=True)
        networks: Arrays = {}
        for fold in range(POOL_FOLDS):
            held_out = (assign_folds(sampled.candidates, POOL_FOLDS) == fold) & (sampled.labels[:, 0] == 0)
            featurised = _FeaturisedExamples(
                replace(sampled, weights=sampled.weights * ~held_out[:, None]), features.copy(), offsets
            )
            fold_progress = scale_progress(progress, fold / POOL_FOLDS, (fold + 1) / POOL_FOLDS)
            networks |= self._optimise_network(f"pool{fold}", _HYPERPARAMETERS["pool"], featurised, rng, fold_progress)
        return networks

    def _get_positive_count(self, name: str) -> int:
        """Return the positive count for network `name`.

        It is lower for a tiny hypergraph, large hyperedges or a warm start, and higher for a large hypergraph.
        """
        edge_count = len(self._data.edges)
        count = (
            _HYPERPARAMETERS[name].positive_count * min(1, edge_count / 300) * float(np.clip(edge_count / 8000, 1, 3))
        )
        count *= min(1, _TYPICAL_EDGE_SIZE / np.minimum(self._data.edges.sizes, MAX_MEMBERS).mean())
        return round(count * (_WARM_START_POSITIVE_FACTOR if select_by_prefix(name, self._learned) else 1))

    def _extract_features(
        self, sampled: GroupedExamples, data: Dataset, progress: ProgressCallback, include_pool: bool = False
    ) -> _FeaturisedExamples:
        """Compute the features of `sampled`. The result does not reference `data`, so each subsample's counts can be
        freed.
        """
        extractor = self._extractor
        if data is not self._data:
            extractor = FeatureExtractor(
                data, recompute_feature_arrays(select_by_prefix("evidence", self._learned), data)
            )
        spans = make_chunk_slices(len(sampled.groups), _CHUNK_SIZE)
        batches = [
            extractor.build_batch(sampled.candidates.select_rows(rows), sampled.masked_edges[rows], sampled.added[rows])
            for rows in spans
        ]
        offsets = compute_offsets(np.minimum(sampled.candidates.to_undirected().sizes, MAX_MEMBERS))
        features = np.zeros((offsets[-1], extractor.width), np.float32)

        def extract_chunk(index: int) -> None:
            progress(0)
            extractor.extract_features(
                batches[index], include_pool, features[offsets[spans[index].start] :][: len(batches[index].nodes)]
            )

        map_in_parallel(extract_chunk, range(len(batches)))
        return _FeaturisedExamples(sampled, features, offsets)

    def _sample_and_train(
        self, name: str, sample: Callable[[Dataset, int, Rng], GroupedExamples], rng: Rng, progress: ProgressCallback
    ) -> Arrays:
        sampled = sample(self._data, self._get_positive_count(name), rng)
        return self._train_network(name, [self._extract_features(sampled, self._data, progress)], rng, progress)

    def _train_network(
        self, name: str, parts: list[_FeaturisedExamples], rng: Rng, progress: ProgressCallback
    ) -> Arrays:
        """Return no network if `parts` has no positives; the scorer then falls back to a more general one."""
        if not parts or not (featurised := _concatenate_featurised(parts)).examples.labels.any():
            return {}
        return self._optimise_network(name, _HYPERPARAMETERS[name], featurised, rng, scale_progress(progress, 0.4, 1))

    def _optimise_network(
        self,
        name: str,
        defaults: _Hyperparameters,
        featurised: _FeaturisedExamples,
        rng: Rng,
        progress: ProgressCallback,
    ) -> Arrays:
        settings = self._settings.resolve_defaults()
        assert settings.hidden_size and settings.learning_rate and settings.dropout is not None
        sampled, features, offsets = featurised
        warm_start_arrays = select_by_prefix(name, self._learned) or select_by_prefix(defaults.parent, self._learned)
        if warm_start_arrays:
            initial_network = MemberNetwork.from_arrays(warm_start_arrays).adapt_scaling(features)
        else:
            initial_network = MemberNetwork.create_random(features, settings.hidden_size, rng)
        distinct_positives = len(np.unique(sampled.masked_edges[sampled.masked_edges >= 0])) or len(self._data.edges)
        schedule = OptimiserSchedule(
            epochs=settings.epochs or defaults.epochs,
            learning_rate=settings.learning_rate * (_WARM_START_RATE_FACTOR if warm_start_arrays else 1),
            weight_decay=min(defaults.prior_strength / min(distinct_positives, 10_000), _MAX_WEIGHT_DECAY),
            dropout=settings.dropout,
        )
        network = optimise_network(
            initial_network, sampled, initial_network.standardise_features(features), offsets, schedule, rng, progress
        )
        return add_key_prefix(name, network.to_arrays())


def _concatenate_featurised(parts: list[_FeaturisedExamples]) -> _FeaturisedExamples:
    """Concatenate and clear `parts`, so that the features are not in memory twice during training."""
    if len(parts) == 1:
        return parts.pop()
    joined = _FeaturisedExamples(
        examples.concatenate_examples([part.examples for part in parts]),
        np.concatenate([part.features for part in parts]),
        compute_offsets(np.concatenate([np.diff(part.offsets) for part in parts])),
    )
    parts.clear()
    return joined

"""Compile kernels, or load them from the cache, before the first prediction.

The default method is warmed up at startup, and every other method on first use.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp

from models.auto.boosted_trees import BoostedTrees
from models.auto.examples import GroupedExamples
from models.auto.network import MemberNetwork
from models.auto.optimiser import OptimiserSchedule, optimise_network
from models.auto.structure_model import StructureModel
from models.chemistry.compound_table import get_table_directory, load_compound_table
from models.core.arrays import add_key_prefix
from models.core.errors import UntrainableError
from models.core.hyperedges import Candidate, Hyperedges, Reaction
from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes
from models.core.statistics import compute_statistics
from models.features.feature_group import FeatureGroup
from models.features.structure import StructureFeatures
from models.features.table import FEATURE_GROUPS, FeatureExtractor, precompute_feature_arrays
from models.learning.candidate_generation import CompletionGenerator, generate_candidates
from models.learning.dataset import Dataset
from models.learning.methods import METHODS
from models.learning.settings import TrainingSettings
from models.model import Model
from models.pools.matching import build_dataset
from models.predictor import load_predictor
from models.registry import get_method
from models.training import train_model

_NODE_COUNT = 24
_MINIMAL_SETTINGS: dict[str, Any] = {"epochs": 1, "hidden_size": 4}


@cache
def warm_up() -> None:
    """Warm up the default method: train a minimal model and run every type of query on it."""
    hypergraph = _build_example_hypergraph(1)
    compute_statistics(hypergraph)
    model = train_model(hypergraph, TrainingSettings(evaluate=False, **_MINIMAL_SETTINGS), _build_example_hypergraph(2))
    predictor = load_predictor(Model.from_bytes(model.to_bytes()), Hypergraph.from_bytes(hypergraph.to_bytes()))
    candidates: list[Candidate] = [["0", "1", "2"], Reaction({"0": 1}, {"1": 1})]
    predictor.score_candidates(candidates, explain=True)
    predictor.predict_directions(candidates)
    predictor.complete_queries([["0"]])
    _warm_up_candidate_generation(predictor.context.data)
    if get_table_directory().is_dir():  # otherwise the first hypergraph of compounds builds it
        _warm_up_structure_model()


def start_numba() -> None:
    """Load one kernel. Most of the time is Numba's initialisation, which runs once per process."""
    compute_statistics(_build_example_hypergraph(1))


def precompile_shard(shard_index: int, shard_count: int) -> None:
    """Compile shard `shard_index` of `shard_count` while another process runs `warm_up` on an empty cache.

    The steps start with the kernels that `warm_up` reaches last.
    """
    data = build_dataset(_build_example_hypergraph(1), None)
    steps: list[Callable[[Dataset], None]] = [
        _warm_up_candidate_generation,
        _warm_up_member_proposer,
        _warm_up_optimiser,
    ]
    steps += [partial(_warm_up_feature_group, feature_group) for feature_group in reversed(FEATURE_GROUPS)]
    for step in steps[shard_index::shard_count]:
        step(data)


def warm_up_scorer(settings: TrainingSettings) -> None:
    """Compile the prediction kernels specific to `settings.method` by calling its `scorer.warm_up`, if defined."""
    _warm_up_package(get_method(settings).package)


def warm_up_every_method() -> None:
    """Compile the kernels of all methods, for images with a read-only cache and for benchmarks. This imports torch.

    It also builds the compound table.
    """
    load_compound_table()
    warm_up()
    for name, method in METHODS.items():
        recipes = ("tuned", "paper") if "recipe" in method.settings else ("tuned",)
        for target, recipe in product(method.targets, recipes):
            settings = TrainingSettings.model_validate(
                {"method": name, "target": target, "recipe": recipe} | _MINIMAL_SETTINGS
            )
            with suppress(UntrainableError):  # the example is too small for some targets
                train_model(_build_example_hypergraph(1), settings)
            warm_up_scorer(settings)


@cache
def _warm_up_package(package: str) -> None:
    if warm_up_function := getattr(import_module(f"models.{package}.scorer"), "warm_up", None):
        warm_up_function()


def _warm_up_candidate_generation(data: Dataset) -> None:
    """Compile candidate generation, which a model without a pool uses for suggestions."""
    generate_candidates(data, 1, np.random.default_rng(0), np.zeros(0, np.int32))


def _warm_up_structure_model() -> None:
    """Run the structure and energy kernels on one reaction, which needs neither RDKit nor scikit-learn."""
    edges = Hyperedges.from_sizes(np.array([2]), np.arange(2), np.array([-1.0, 1.0]))
    data = Dataset.from_hypergraph(Hypergraph(Nodes.from_ids(["g6p_c", "f6p_c"]), edges, np.zeros(1, bool)))
    differences = add_key_prefix("differences", StructureFeatures.precompute_arrays(data))
    StructureModel(differences, data).compute_direction_terms(data.edges)
    BoostedTrees.create_empty()(np.zeros((1, 1), np.float32))


def _warm_up_member_proposer(data: Dataset) -> None:
    CompletionGenerator(data)(data.edges.nodes[:2])


def _warm_up_optimiser(data: Dataset) -> None:
    rng, edges = np.random.default_rng(0), data.edges
    table, ones = np.ones((len(edges.nodes), 2), np.float32), np.ones((len(edges), 2), np.float32)
    rows = np.arange(len(edges))
    examples = GroupedExamples(edges, groups=rows, masked_edges=rows, labels=ones, weights=ones, added=rows)
    schedule = OptimiserSchedule(epochs=1, learning_rate=0.1, weight_decay=0.0, dropout=0.0)
    network = optimise_network(
        MemberNetwork.create_random(table, 4, rng), examples, table, edges.offsets, schedule, rng, lambda _: None
    )
    network(table, edges.offsets)


def _warm_up_feature_group(feature_group: type[FeatureGroup], data: Dataset) -> None:
    extractor = FeatureExtractor(data, precompute_feature_arrays(data, [feature_group]))
    extractor.extract_features(extractor.build_batch(data.edges))


def _build_example_hypergraph(seed: int) -> Hypergraph:
    """Build a hypergraph of reactions with every attribute that any feature group reads."""
    rng, edge_count = np.random.default_rng(seed), 20
    members = np.concatenate([rng.choice(_NODE_COUNT, 3, replace=False) for _ in range(edge_count)])
    edges = Hyperedges.from_sizes(
        np.full(edge_count, 3), members, np.tile([-1.0, -1.0, 1.0], edge_count), np.arange(edge_count) % 3 == 0
    )
    ids, features = [str(node) for node in range(_NODE_COUNT)], sp.csr_array(rng.random((_NODE_COUNT, 3), np.float32))
    nodes = Nodes(
        ids,
        [None] * _NODE_COUNT,
        [f"C{1 + node % 3}" for node in range(_NODE_COUNT)],
        [0] * _NODE_COUNT,
        ["c"] * _NODE_COUNT,
        features,
    )
    return Hypergraph(nodes, edges, np.zeros(edge_count, bool), times=np.arange(edge_count, dtype=float))

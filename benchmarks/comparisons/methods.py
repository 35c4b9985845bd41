"""The compared methods, keyed by their names in the tables.

A method that trains on negatives uses the paper recipe for the `paper` test, and the tuned recipe otherwise.
"""

from collections.abc import Callable
from typing import Any, Literal

from benchmarks.baselines import similarity
from benchmarks.baselines.hgnn import HGNN
from benchmarks.baselines.hyper_sagnn import HyperSAGNN
from benchmarks.baselines.neural import NeuralBaseline, sample_recipe_negatives
from benchmarks.baselines.nhp import NHP, DirectedNHP
from benchmarks.baselines.node2vec import PooledRegression
from benchmarks.baselines.transductive import fit_cmm, fit_shc
from benchmarks.comparisons.trials import ComparisonSplit, ComparisonTask, ComparisonTest
from models.core.arrays import Floats
from models.core.hyperedges import Hyperedges
from models.core.threads import ProgressCallback
from models.gnn.recipe import Recipe
from models.hne.scorer import ForestScorer
from models.hne.training import MAX_LINKS, fit_forest
from models.learning.baselines import DegreeBaseline, PairWeightBaseline
from models.learning.dataset import Dataset
from models.learning.pairs import sample_labelled_pairs
from models.learning.scorer import Scorer
from models.learning.settings import TrainingSettings
from models.registry import get_method

ComparisonMethod = Callable[[ComparisonSplit, ProgressCallback], Scorer]

_BASELINE_SETTINGS: dict[ComparisonTest, TrainingSettings] = {
    "paper": TrainingSettings(method="ugcn", recipe="paper", learning_rate=1e-3),  # 1e-4 is too low to converge
    "hard": TrainingSettings(method="ugcn", epochs=25),
}
_REGRESSION_COPIES = 5  # copies of each hyperedge, each with its own negatives


def make_hyperfill_method(**options: Any) -> ComparisonMethod:
    """Return a comparison method that fits a hyperfill model with the training settings in `options`."""

    def fit_scorer(data_split: ComparisonSplit, progress: ProgressCallback) -> Scorer:
        target = "pairs" if data_split.task == "pairs" else "hyperedges"
        settings = TrainingSettings.model_validate(options | {"seed": data_split.split_index, "target": target})
        data = data_split.get_training_with_inputs() if settings.recipe == "paper" else data_split.training
        method = get_method(settings)
        return method.load(method.fit(data, settings, progress), data, settings)

    return fit_scorer


def _make_heuristic_method(build_scorer: Callable[[Dataset], Scorer]) -> ComparisonMethod:
    return lambda data_split, progress: build_scorer(data_split.training)


def _make_similarity_method(compute_similarity: Callable[[Floats], Floats]) -> ComparisonMethod:
    return _make_heuristic_method(lambda data: similarity.SimilarityScorer(data, compute_similarity))


def _make_neural_method(build_scorer: Callable[[ComparisonSplit], NeuralBaseline]) -> ComparisonMethod:
    def fit_scorer(data_split: ComparisonSplit, progress: ProgressCallback) -> Scorer:
        return build_scorer(data_split).fit(
            data_split.training,
            Recipe.from_settings(_BASELINE_SETTINGS[data_split.test]),
            data_split.make_rng(4),
            progress,
        )

    return fit_scorer


def _make_nhp_method(network_class: type[NHP], use_mean_pooling: bool) -> ComparisonMethod:
    return _make_neural_method(lambda data_split: network_class(data_split.get_input_features(), use_mean_pooling))


def _make_node2vec_method(pooling: Literal["mean", "maxmin"]) -> ComparisonMethod:
    def fit_scorer(data_split: ComparisonSplit, progress: ProgressCallback) -> Scorer:
        positives = Hyperedges.concatenate([data_split.training.edges] * _REGRESSION_COPIES)
        negatives = sample_recipe_negatives(
            positives, data_split.training, data_split.test == "hard", data_split.make_rng(4)
        )
        return PooledRegression(data_split.get_node2vec_embeddings(), pooling, positives, negatives)

    return fit_scorer


def _make_pair_regression_method(embed: Callable[[ComparisonSplit], Floats]) -> ComparisonMethod:
    def fit_scorer(data_split: ComparisonSplit, progress: ProgressCallback) -> Scorer:
        return PooledRegression(
            embed(data_split), "product", *sample_labelled_pairs(data_split.training, MAX_LINKS, data_split.make_rng(4))
        )

    return fit_scorer


def _make_pair_forest_method(embed: Callable[[ComparisonSplit], Floats]) -> ComparisonMethod:
    return lambda data_split, progress: ForestScorer(
        fit_forest(embed(data_split), data_split.training, data_split.make_rng(4), progress)
    )


_SET_HEURISTICS: dict[str, ComparisonMethod] = {
    "Counting degrees": _make_heuristic_method(DegreeBaseline),
    "Counting pairs": _make_heuristic_method(PairWeightBaseline),
    "Share of pairs linked": _make_heuristic_method(similarity.LinkedPairFraction),
}
_TRANSDUCTIVE_METHODS: dict[str, ComparisonMethod] = {
    "SHC": lambda trial, progress: fit_shc(trial.training, trial.list_candidates()),
    "CMM": lambda trial, progress: fit_cmm(trial.training, trial.list_candidates(), trial.make_rng(4), progress),
}
_PAIR_METHODS: dict[str, ComparisonMethod] = {
    "Counting degrees": _make_heuristic_method(DegreeBaseline),
    "Common neighbours": _make_similarity_method(similarity.count_common_neighbours),
    "Jaccard": _make_similarity_method(similarity.compute_jaccard),
    "Katz": _make_similarity_method(similarity.compute_katz),
    "Random walk with restart": _make_similarity_method(similarity.compute_random_walk_with_restart),
    "node2vec, logistic regression": _make_pair_regression_method(ComparisonSplit.get_node2vec_embeddings),
    "DeepWalk, logistic regression": _make_pair_regression_method(ComparisonSplit.get_deepwalk_embeddings),
    "node2vec, forest": _make_pair_forest_method(ComparisonSplit.get_node2vec_embeddings),
    "DeepWalk, forest (HNE)": _make_pair_forest_method(ComparisonSplit.get_deepwalk_embeddings),
    "UGCN, paper recipe": make_hyperfill_method(method="ugcn", recipe="paper", hidden_size=64),
    "UGCN, tuned recipe": make_hyperfill_method(method="ugcn"),
    "auto": make_hyperfill_method(),
}

UNSUPERVISED_METHODS = {*_SET_HEURISTICS, *_TRANSDUCTIVE_METHODS}
"""These methods see no negatives, so the sign of their scores is arbitrary. The better sign is reported."""

DIRECTION_INVARIANT_METHODS = {"node2vec-mean", "node2vec-maxmin", "Hyper-SAGNN", "HGNN"}


def get_methods(task: ComparisonTask, test: ComparisonTest) -> dict[str, ComparisonMethod]:
    """Return the methods to compare for `task` and `test`, keyed by name."""
    if task == "pairs":
        return _PAIR_METHODS
    directed = task == "directed"
    prefix = "D" if directed else "U"
    recipe = _BASELINE_SETTINGS[test].recipe
    poolings: list[Literal["mean", "maxmin"]] = ["mean", "maxmin"] if test == "paper" else ["maxmin"]
    methods = _SET_HEURISTICS | ({} if directed else _TRANSDUCTIVE_METHODS)
    methods |= {f"node2vec-{pooling}": _make_node2vec_method(pooling) for pooling in poolings}
    methods["Hyper-SAGNN"] = _make_neural_method(lambda data_split: HyperSAGNN(data_split.get_input_features()))
    methods["HGNN"] = _make_neural_method(lambda data_split: HGNN(data_split.get_input_features(), data_split.training))
    for pooling in poolings:
        methods[f"NHP-{prefix}-{pooling}"] = _make_nhp_method(
            DirectedNHP if directed else NHP, use_mean_pooling=pooling == "mean"
        )
    for network in (f"{prefix}GCN", f"{prefix}GAT"):
        for pooling in poolings:
            methods[f"{network}-{pooling}"] = make_hyperfill_method(
                method=network.lower(), pooling=pooling, recipe=recipe
            )
    return methods | {"auto": make_hyperfill_method()}

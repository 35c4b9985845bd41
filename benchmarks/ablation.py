"""Ablation of the graph network and each feature group: `python -m benchmarks.ablation DATA`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.datasets import read_hypergraph
from benchmarks.measurement import print_table
from benchmarks.quality import format_column_means, parse_arguments
from models.auto import scorer, training
from models.core.arrays import Floats
from models.core.hyperedges import Hyperedges
from models.core.nodes import Nodes
from models.features.feature_group import FeatureGroup
from models.features.table import FEATURE_GROUPS
from models.learning.dataset import Dataset
from models.learning.evaluator import evaluate_hyperedges
from models.learning.holdout import make_holdout
from models.learning.scorer import RankingTask, Scorer
from models.learning.settings import TrainingSettings
from models.registry import get_method

_DATASET_NAMES = "uspto", "cora-coauthorship", "email-enron"
_NETWORK_WEIGHT = 0.25


class BlendedScorer(Scorer):
    def __init__(self, feature_scorer: Scorer, network_scorer: Scorer) -> None:
        self._feature_scorer, self._network_scorer = feature_scorer, network_scorer

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        return self._blend_scores(
            self._feature_scorer.score_existence(candidates), self._network_scorer.score_existence(candidates)
        )

    def score_orientation(self, reactions: Hyperedges) -> Floats:
        return self._blend_scores(
            self._feature_scorer.score_orientation(reactions), self._network_scorer.score_orientation(reactions)
        )

    @staticmethod
    def _blend_scores(feature_scores: Floats, network_scores: Floats) -> Floats:
        return feature_scores + _NETWORK_WEIGHT * (network_scores - feature_scores)


def fit_variants(data: Dataset, seed: int) -> Iterator[tuple[str, Scorer]]:
    """Yield `(row label, fitted scorer)` for each ablation variant."""

    def fit_auto(feature_groups: Sequence[type[FeatureGroup]]) -> Scorer:
        settings = TrainingSettings(seed=seed)
        return scorer.load(training.fit(data, settings, lambda fraction: None, feature_groups), data, settings)

    settings = TrainingSettings(method="dgcn" if data.is_directed else "ugcn", seed=seed)
    method = get_method(settings)
    network_scorer = method.load(method.fit(data, settings, lambda fraction: None), data, settings)
    feature_groups = [group for group in FEATURE_GROUPS if group.is_applicable(data)]
    feature_scorer = fit_auto(feature_groups)
    yield "The graph network alone", network_scorer
    yield "All the evidence", feature_scorer
    yield "Both", BlendedScorer(feature_scorer, network_scorer)
    for excluded_group in feature_groups:
        yield (
            f"Without {excluded_group.name}",
            fit_auto([group for group in feature_groups if group is not excluded_group]),
        )


def load_datasets(data_directory: Path) -> Iterator[tuple[str, Dataset]]:
    model = read_hypergraph(data_directory, "iJO1366")
    yield "iJO1366", Dataset.from_hypergraph(model)
    yield "iJO1366 without chemistry", Dataset.from_hypergraph(replace(model, nodes=Nodes.from_ids(model.nodes.ids)))
    for name in _DATASET_NAMES:
        yield name, Dataset.from_hypergraph(read_hypergraph(data_directory, name))


def main() -> None:
    data_directory, seeds = parse_arguments(__doc__)
    aucs = defaultdict[str, dict[str, list[list[float]]]](dict)
    names = []
    for name, data in load_datasets(data_directory):
        names.append(name)
        for seed in seeds:
            holdout = make_holdout(data, TrainingSettings(seed=seed))
            for variant, fitted_scorer in fit_variants(holdout.training, seed):
                evaluation = evaluate_hyperedges(fitted_scorer, holdout, data.is_directed).evaluation
                assert evaluation
                aucs[variant].setdefault(name, []).append([evaluation.auc.value])
    print_table(
        ["", *names],
        (
            [variant, *(format_column_means(row[name])[0] if name in row else "–" for name in names)]
            for variant, row in aucs.items()
        ),
    )


if __name__ == "__main__":
    main()

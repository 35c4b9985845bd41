"""A trained model and its serialisation."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from models.core.arrays import Arrays, Floats, add_key_prefix, pack_arrays, select_by_prefix, unpack_arrays
from models.core.errors import HyperfillError
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import Hypergraph
from models.learning.calibration import Calibrator
from models.learning.dataset import Dataset
from models.learning.evaluation_report import Evaluation
from models.learning.evaluation_split import EvaluationSplit
from models.learning.scorer import Scorer
from models.learning.scorer_calibration import calibrate_existence
from models.learning.settings import TrainingSettings
from models.pools.matching import PoolReport
from models.pools.ranking import PoolRanking
from models.pools.reference_prior import RankingOnlyScorer, ReferencePrior, add_reference_prior
from models.pools.references import ReferenceReport
from models.registry import get_method

FORMAT_VERSION = 3


class OutdatedModelError(HyperfillError):
    """The model's weights are incompatible with this version. Retrain it from `read_training_inputs`."""


@dataclass(frozen=True)
class Model:
    settings: TrainingSettings
    learned: Arrays
    directed: bool  # whether it can orient reactions
    calibrators: dict[str, Calibrator]  # by task; a missing entry leaves the logits unchanged
    evaluation: Evaluation | None = None
    pool: Hypergraph | None = None  # a copy of `MatchedPool.candidates`, so the source pool can be deleted
    pool_report: PoolReport | None = None
    ranking: PoolRanking | None = None  # of the pool, if it differs from the method's own logits
    reference_prior: ReferencePrior | None = None  # self-contained, so the references can be deleted
    reference_report: ReferenceReport | None = None
    evaluation_split: EvaluationSplit | None = None

    def load_scorer(self, data: Dataset) -> Scorer:
        method_scorer = (
            get_method(self.settings).load(self.learned, data, self.settings) if self.learned else RankingOnlyScorer()
        )
        return add_reference_prior(method_scorer, self.reference_prior, data)

    def compute_probabilities(self, scorer: Scorer, candidates: Hyperedges) -> Floats:
        """Return the calibrated probability that each candidate exists and can run in the directions that it claims."""
        logits, is_structured = scorer.score_existence(candidates), scorer.find_structured(candidates)
        probabilities = calibrate_existence(self.calibrators, logits, is_structured)
        factors = scorer.estimate_feasibility(candidates)
        return probabilities * factors / (1 + probabilities * np.maximum(factors - 1, 0))

    def to_arrays(self) -> Arrays:
        """Return all arrays except the pool's."""
        arrays = add_key_prefix("learned", self.learned)
        if self.ranking is not None:
            arrays |= add_key_prefix("ranking", self.ranking._asdict())
        if self.reference_prior is not None:
            arrays |= add_key_prefix("votes", self.reference_prior.to_arrays())
        if self.evaluation_split is not None:
            arrays |= add_key_prefix("split", self.evaluation_split.to_arrays())
        return arrays

    def to_bytes(self) -> bytes:
        arrays = self.to_arrays()
        if self.pool is not None:
            arrays["pool"] = np.frombuffer(self.pool.to_bytes(), np.uint8)
        metadata = {
            "version": FORMAT_VERSION,
            "settings": self.settings.model_dump(include=set(TrainingSettings.model_fields)),
            "directed": self.directed,
            "calibrators": self.calibrators,
            "evaluation": self.evaluation and self.evaluation.model_dump(),
            "pool_report": self.pool_report and self.pool_report.model_dump(),
            "references": self.reference_prior and self.reference_prior.table.names,
            "reference_report": self.reference_report and self.reference_report.model_dump(),
        }
        return pack_arrays(arrays, metadata)

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        arrays, metadata = unpack_arrays(blob)
        _check_version(metadata)
        return cls(
            TrainingSettings(**metadata["settings"]),
            select_by_prefix("learned", arrays),
            metadata["directed"],
            {task: Calibrator(*values) for task, values in metadata["calibrators"].items()},
            metadata["evaluation"] and Evaluation(**metadata["evaluation"]),
            _read_pool(arrays, metadata),
            metadata["pool_report"] and PoolReport(**metadata["pool_report"]),
            PoolRanking(**ranking) if (ranking := select_by_prefix("ranking", arrays)) else None,
            ReferencePrior.from_arrays(prior_arrays, metadata["references"])
            if (prior_arrays := select_by_prefix("votes", arrays))
            else None,
            ReferenceReport(**report) if (report := metadata.get("reference_report")) else None,
            EvaluationSplit.from_arrays(split) if (split := select_by_prefix("split", arrays)) else None,
        )


def read_training_inputs(blob: bytes, hypergraph: Hypergraph) -> tuple[TrainingSettings, Hypergraph | None]:
    """Return the settings and the pool of a serialised model of `hypergraph`, even if the model is outdated."""
    arrays, metadata = unpack_arrays(blob)
    pool = _read_pool(arrays, metadata)
    if pool is not None:
        pool = replace(
            pool, nodes=replace(hypergraph.nodes, features=None, feature_names=None).concatenate_with(pool.nodes)
        )
    return TrainingSettings(**metadata["settings"]), pool


def _read_pool(arrays: Arrays, metadata: dict[str, Any]) -> Hypergraph | None:
    if "pool" not in arrays:
        return None
    return Hypergraph.from_bytes(arrays["pool"].tobytes(), metadata["pool_report"]["hypergraph_nodes"])


def _check_version(metadata: dict[str, Any]) -> None:
    if metadata["version"] > FORMAT_VERSION:
        raise HyperfillError(
            f"The model has format {metadata['version']}, and this hyperfill reads {FORMAT_VERSION}. Upgrade it."
        )
    if metadata["version"] == 1 and metadata["settings"]["method"] == "auto":
        raise OutdatedModelError("The model was trained by an earlier hyperfill, and must be trained again.")

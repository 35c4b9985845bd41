"""The full network configuration: the user's settings with defaults applied."""

from dataclasses import dataclass
from typing import Literal, Self

from models.learning.settings import TrainingSettings


@dataclass(frozen=True)
class Recipe:
    tuned: bool
    attention: bool  # GAT layers rather than GCN layers
    directed: bool
    use_mean: bool  # mean pooling rather than maxmin
    is_pair_model: bool
    hidden_size: int
    epochs: int
    learning_rate: float
    dropout: float
    heads: int = 1

    @classmethod
    def from_settings(cls, settings: TrainingSettings) -> Self:
        hyperparameters = {"hidden_size", "heads", "epochs", "learning_rate", "dropout"}
        return cls(
            tuned=settings.recipe == "tuned",
            attention=settings.method in ("ugat", "dgat"),
            directed=settings.needs_direction,
            use_mean=settings.pooling == "mean",
            is_pair_model=settings.target == "pairs",
            **settings.resolve_defaults().model_dump(include=hyperparameters, exclude_none=True),
        )

    @property
    def uses_sides(self) -> bool:
        """Whether pooling distinguishes tail from head."""
        return self.directed and not self.use_mean


Objective = Literal["sets", "reactions", "sides", "pool"]
"""The negatives that a head on the pooled vector is trained against: corrupted sets, corrupted reactions, reactions
with members on the wrong side, or pool entries.
"""

EXISTENCE, POOL, DIRECTION, SIDES, OUTPUT_COUNT = range(5)
"""The outputs of the tuned recipe's head."""

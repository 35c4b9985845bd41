"""Base class of the neural baselines: negative sampling, loss and training loop for both recipes, and `Scorer`."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from models.core.arrays import Floats
from models.core.hyperedges import Hyperedges
from models.core.threads import ProgressCallback, make_chunk_slices
from models.gnn.paper_training import compute_ranking_loss
from models.gnn.recipe import Recipe
from models.learning.dataset import Dataset
from models.learning.negative_sampling import NEGATIVE_STRATEGIES, NegativeStrategy, sample_negatives
from models.learning.scorer import RankingTask, Scorer

HIDDEN_SIZE = 512
_FOLD_COUNT, _WEIGHT_DECAY = 10, 0.1  # with the tuned recipe


def compute_existence_loss(logits: Tensor, positive_count: int, tuned: bool) -> Tensor:
    """Return the class-balanced logistic loss if `tuned`, else the paper's ranking loss. Positives come first."""
    if not tuned:
        return compute_ranking_loss(logits, positive_count)
    return softplus(-logits[:positive_count]).mean() + softplus(logits[positive_count:]).mean()


def _get_learning_rate(recipe: Recipe, completed_fraction: float) -> float:
    """Return the learning rate: constant for the paper recipe, else 10% linear warm-up and linear decay to zero."""
    return recipe.learning_rate * (min(completed_fraction / 0.1, (1 - completed_fraction) / 0.9) if recipe.tuned else 1)


def sample_recipe_negatives(positives: Hyperedges, data: Dataset, tuned: bool, rng: np.random.Generator) -> Hyperedges:
    """Sample the training negatives of the tuned recipe if `tuned`, and otherwise of the paper recipe."""
    kinds: tuple[NegativeStrategy, ...] = NEGATIVE_STRATEGIES if tuned else ("half",)
    return Hyperedges.concatenate([sample_negatives(positives, kind, data, rng)[0] for kind in kinds])


class NeuralBaseline(nn.Module, Scorer):
    def __init__(self, inputs: Floats) -> None:
        super().__init__()
        self.inputs = torch.from_numpy(inputs)

    def forward(self, edges: Hyperedges) -> Tensor:
        """Return one logit per hyperedge."""
        raise NotImplementedError

    def compute_loss(self, positives: Hyperedges, negatives: Hyperedges, tuned: bool) -> Tensor:
        return compute_existence_loss(self(Hyperedges.concatenate([positives, negatives])), len(positives), tuned)

    def fit(self, data: Dataset, recipe: Recipe, rng: np.random.Generator, progress: ProgressCallback) -> Scorer:
        """Train on `data`. A step uses all hyperedges in the paper recipe, and one fold in the tuned recipe."""
        folds = np.array_split(rng.permutation(len(data.edges)), _FOLD_COUNT if recipe.tuned else 1)
        step_count = recipe.epochs * len(folds)
        optimiser = torch.optim.AdamW(self.parameters(), weight_decay=_WEIGHT_DECAY * recipe.tuned, fused=True)
        for step in range(step_count):
            progress(step / step_count)
            positives = data.edges.select_rows(folds[step % len(folds)])
            optimiser.param_groups[0]["lr"] = _get_learning_rate(recipe, (step + 0.5) / step_count)
            optimiser.zero_grad()
            torch.autograd.backward(
                self.compute_loss(positives, sample_recipe_negatives(positives, data, recipe.tuned, rng), recipe.tuned)
            )
            optimiser.step()
        return self.eval()

    @torch.no_grad()
    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        rows = np.arange(len(candidates))
        return np.concatenate(
            [self(candidates.select_rows(rows[chunk])).numpy() for chunk in make_chunk_slices(len(rows), 5_000)]
        )


def sum_by_hyperedge(members: Tensor, edges: Hyperedges) -> Tensor:
    """Sum `members` [entries, ...] over each hyperedge. Return shape [hyperedges, ...]."""
    return members.new_zeros(len(edges), *members.shape[1:]).index_add(0, torch.from_numpy(edges.entry_rows), members)


def gather_members(vectors: Tensor, edges: Hyperedges) -> Tensor:
    """Return the row of `vectors` for each incidence entry of `edges`."""
    return vectors.index_select(0, torch.from_numpy(edges.nodes))

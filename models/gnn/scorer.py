"""Load a trained network for scoring, without torch."""

import numpy as np

from models.core.arrays import Arrays
from models.core.hyperedges import Hyperedges
from models.core.nodes import Nodes
from models.gnn.embeddings import DenseLayer, EmbeddingScorer
from models.gnn.member_scorer import MemberScorer
from models.gnn.pooled_scorer import PooledScorer
from models.gnn.pooling import pool_vectors
from models.gnn.recipe import Recipe
from models.learning.dataset import Dataset
from models.learning.settings import TrainingSettings


def load(learned: Arrays, data: Dataset, settings: TrainingSettings) -> EmbeddingScorer:
    recipe = Recipe.from_settings(settings)
    if "head.output" in learned:
        return MemberScorer(learned, data, recipe)
    return PooledScorer(learned, data, recipe, uses_mean_for_pool=recipe.tuned and settings.pooling is None)


def warm_up() -> None:
    """Compile the prediction kernels without training a model, which would import torch."""
    scalar_names = "sets.bias", "sets.by_size", "sets.floor", "sets.output", "direction_by_size"
    shapes = dict.fromkeys(scalar_names, (1,)) | {"vectors": (3, 1), "sets.weight": (1, 1), "direction": (1, 1)}
    learned: Arrays = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    reaction = Hyperedges.from_sizes(np.array([2]), np.array([0, 1]), np.array([-1.0, 1.0]))
    data = Dataset(Nodes.from_ids(["a", "b", ""]), 2, reaction)
    scorer = load(learned, data, TrainingSettings(method="dgcn", recipe="paper"))
    scorer.score_existence(reaction)
    scorer.score_orientation(reaction)
    pool_vectors(DenseLayer(np.ones((2, 1), np.float32))(learned["vectors"]), reaction, use_mean=True)

"""Train a network with the paper recipe."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from models.core.arrays import Arrays
from models.core.threads import ProgressCallback, scale_progress
from models.gnn.backend import GnnBackend
from models.gnn.inputs import PaperInputs
from models.gnn.network import PaperNetwork
from models.gnn.paper_examples import PaperBatch, PaperSampler
from models.gnn.recipe import Recipe
from models.learning.dataset import Dataset
from models.learning.loss_history import LOSSES_KEY

_SETUP_PROGRESS_FRACTION = 0.1


def fit_paper(
    data: Dataset, recipe: Recipe, backend: GnnBackend, rng: np.random.Generator, progress: ProgressCallback
) -> Arrays | None:
    """Return the scorer's arrays, or None if no negative can be sampled."""
    inputs = PaperInputs(data, backend.device, rng, scale_progress(progress, 0, _SETUP_PROGRESS_FRACTION))
    sampler = PaperSampler(data, recipe, inputs.view, rng)
    network = PaperNetwork(recipe, backend, inputs.view.inputs.shape[1], sampler.objectives)
    network.initialise_parameters(rng)
    optimiser = torch.optim.Adam(network.parameters(), recipe.learning_rate, fused=True)
    losses = []
    for epoch, batch in enumerate(sampler.iterate_batches(on_device=backend.keeps_batches_on_device)):
        progress(_SETUP_PROGRESS_FRACTION + (1 - _SETUP_PROGRESS_FRACTION) * epoch / recipe.epochs)
        if batch.existence:
            optimiser.zero_grad()
            loss = compute_batch_loss(network, batch)
            torch.autograd.backward(loss)
            optimiser.step()
            losses.append(loss.detach())
    if not losses:
        return None
    return network.export_arrays(inputs.view, inputs.encoding) | {
        LOSSES_KEY: torch.stack(losses).cpu().numpy()[:, None]
    }


def compute_ranking_loss(logits: Tensor, positive_count: int) -> Tensor:
    """Equations 9 and 20: the mean over positives p of log(1 + exp(mean(σ(negatives)) − σ(p))). Positives are first."""
    positives, negatives = logits.sigmoid().split_with_sizes([positive_count, len(logits) - positive_count])
    return softplus(negatives.mean() - positives).mean()


def compute_batch_loss(network: PaperNetwork, batch: PaperBatch) -> Tensor:
    """Return equation 21."""
    vectors = network.embed_nodes(batch.view)
    terms = [
        compute_ranking_loss(network.compute_existence_logits(vectors, edges, objective), positive_count)
        for objective, (edges, positive_count) in batch.existence.items()
    ]
    if batch.direction:
        logits = network.compute_direction_logits(vectors, batch.direction.edges)
        terms.append(network.scale_direction_loss(compute_ranking_loss(logits, batch.direction.positive_count)))
    return sum(terms[1:], terms[0])

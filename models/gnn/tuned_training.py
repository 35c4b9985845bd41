"""Train a network with the tuned recipe."""

from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.swa_utils import get_ema_multi_avg_fn

from models.core.arrays import Arrays
from models.core.threads import ProgressCallback, scale_progress
from models.gnn.backend import GnnBackend
from models.gnn.inputs import TunedInputs
from models.gnn.network import TunedNetwork
from models.gnn.recipe import Recipe
from models.gnn.tuned_examples import TunedBatch, TunedSampler
from models.learning.dataset import Dataset
from models.learning.loss_history import LOSSES_KEY

STEPS_PER_EPOCH = 10
WEIGHT_DECAY = 0.3
MAX_EPOCHS_WITHOUT_IMPROVEMENT = 4
_AVERAGING_DECAY = 0.92
_REPLACED_MEMBER_WEIGHT = 0.5
_SETUP_PROGRESS_FRACTION = 0.3


def fit_tuned(
    data: Dataset, recipe: Recipe, backend: GnnBackend, rng: np.random.Generator, progress: ProgressCallback
) -> Arrays | None:
    """Return the scorer's arrays, or None if no negative can be sampled.

    The model is a moving average of the weights at the epoch with the lowest validation loss. Averaging replaces a
    decaying learning rate, so no step depends on `recipe.epochs`, which is only an upper bound.
    """
    inputs = TunedInputs(data, recipe.directed, backend.device, rng)
    sampler = TunedSampler(data, recipe, inputs, rng, scale_progress(progress, 0, _SETUP_PROGRESS_FRACTION))
    if not sampler.batches:
        return None
    feature_arrays, full_view = sampler.standardise_features(), inputs.build_view(data)
    network, averaged, best = (
        TunedNetwork(recipe, backend, full_view.inputs.shape[1], len(feature_arrays["centre"])).to(backend.device)
        for _ in range(3)
    )
    network.initialise_parameters(rng)
    parameters, averaged_parameters = list(network.parameters()), list(averaged.eval().parameters())
    optimiser = torch.optim.AdamW(parameters, recipe.learning_rate, weight_decay=WEIGHT_DECAY, fused=True)
    batches = (sampler.batches[index] for _ in iter(int, 1) for index in rng.permutation(len(sampler.batches)))
    losses: list[list[float]] = []
    best_epoch = 0
    for epoch in range(recipe.epochs):
        step_losses = []
        for step, batch in enumerate(islice(batches, STEPS_PER_EPOCH), epoch * STEPS_PER_EPOCH):
            progress(_SETUP_PROGRESS_FRACTION + (1 - _SETUP_PROGRESS_FRACTION) * step / STEPS_PER_EPOCH / recipe.epochs)
            optimiser.zero_grad()
            loss, member_loss = _compute_losses(network, batch)
            torch.autograd.backward(loss + _REPLACED_MEMBER_WEIGHT * member_loss)
            optimiser.step()
            decay = min(_AVERAGING_DECAY, step / (step + 4))
            get_ema_multi_avg_fn(decay)(averaged_parameters, parameters, None)  # type: ignore[no-untyped-call]
            step_losses.append(loss.detach())
        losses.append([torch.stack(step_losses).mean().item()])
        if sampler.validation_batch is not None:
            with torch.no_grad():
                losses[-1].append(_compute_losses(averaged, sampler.validation_batch)[0].item())
        if sampler.validation_batch is None or not epoch or losses[-1][1] < losses[best_epoch][1]:
            best_epoch = epoch
            best.load_state_dict(averaged.state_dict())
        elif epoch - best_epoch == MAX_EPOCHS_WITHOUT_IMPROVEMENT:
            break
    return best.export_arrays(full_view, inputs.encoding) | feature_arrays | {LOSSES_KEY: np.array(losses, np.float32)}


def _compute_losses(network: TunedNetwork, batch: TunedBatch) -> tuple[Tensor, Tensor]:
    """Return the cross-entropy of the outputs, and that of the auxiliary task of finding replaced members."""
    logits, member_logits = network(batch.view, batch.members)
    return (
        binary_cross_entropy_with_logits(logits, batch.labels, batch.weights, reduction="sum"),
        binary_cross_entropy_with_logits(member_logits, batch.is_replaced),
    )

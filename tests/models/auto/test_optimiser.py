"""Compare `auto`'s training kernels with torch's autograd and optimiser."""

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch_geometric.utils import scatter

from models.auto.network import MemberNetwork, backward, forward
from models.auto.optimiser import _apply_adamw, compute_binary_gradient, compute_softmax_gradient
from models.core.arrays import compute_offsets

rng = np.random.default_rng(0)


def sample_normal(*shape):
    return rng.standard_normal(shape, np.float32)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected.detach().numpy(), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("row_by_row", [True, False])
def test_forward_and_backward_match_autograd(row_by_row):
    sizes = rng.integers(2, 7, 20)
    features, offsets = sample_normal(sizes.sum(), 11), compute_offsets(sizes)
    layers = MemberNetwork.create_random(features, 16, rng).layers
    grad_logits, grad_member_logits = sample_normal(20, 2), sample_normal(len(features), 1)
    activations = forward(layers, features, offsets, row_by_row)

    first, second, member_head, third, output = leaves = [torch.tensor(layer, requires_grad=True) for layer in layers]

    def apply_linear(x, layer):
        return x @ layer[:-1] + layer[-1]

    members = apply_linear(apply_linear(torch.tensor(features), first).relu(), second).relu()
    owners = torch.arange(20).repeat_interleave(torch.tensor(sizes))
    pooled = torch.cat([scatter(members, owners, reduce=reduction) for reduction in ("mean", "max")], dim=1)
    logits, member_logits = apply_linear(apply_linear(pooled, third).relu(), output), apply_linear(members, member_head)
    torch.autograd.backward([logits, member_logits], [torch.tensor(grad_logits), torch.tensor(grad_member_logits)])

    assert_close(activations.logits, logits)
    assert_close(activations.member_logits, member_logits)
    for actual, leaf in zip(
        backward(layers, features, offsets, activations, grad_logits, grad_member_logits), leaves, strict=True
    ):
        assert_close(actual, leaf.grad)


def test_binary_gradient_matches_weighted_cross_entropy():
    logits, labels, weights = (
        torch.tensor(sample_normal(9, 2), requires_grad=True),
        sample_normal(9, 2) > 0,
        abs(sample_normal(9, 2)),
    )
    loss = binary_cross_entropy_with_logits(
        logits, torch.tensor(labels).float(), torch.tensor(weights), reduction="sum"
    )
    (loss / 9).backward()
    assert_close(compute_binary_gradient(logits.detach().numpy(), np.float32(labels), weights), logits.grad)


@pytest.mark.parametrize("none_weight", [0.0, 1.0])
def test_softmax_gradient_matches_weighted_cross_entropy(none_weight):
    logits, weights = torch.tensor(sample_normal(12, 2), requires_grad=True), 1 + abs(sample_normal(12, 2))
    targets = [0, 2, 4 if none_weight else 1]  # index 4 is "none of these"
    labels = np.zeros((12, 2), np.float32)
    labels[:, 0] = np.eye(5)[targets, :4].ravel()
    weighted = (logits[:, 0] + torch.tensor(weights[:, 0]).log()).view(3, 4)
    cross_entropy(torch.cat([weighted, torch.full((3, 1), none_weight).log()], 1), torch.tensor(targets)).backward()
    assert_close(
        compute_softmax_gradient(logits.detach().numpy(), labels, weights, np.arange(12) // 4, none_weight), logits.grad
    )


def test_adamw_matches_torch():
    actual, (means, squares) = sample_normal(30), np.zeros((2, 30), np.float32)
    expected = torch.tensor(actual, requires_grad=True)
    optimiser = torch.optim.AdamW([expected], lr=0.01, betas=(0.9, 0.98), eps=1e-12, weight_decay=0.1)
    for step in range(1, 6):
        expected.grad = torch.tensor(gradient := sample_normal(30))
        optimiser.step()
        _apply_adamw(actual, gradient, means, squares, 0.01, 0.1, step)
    assert_close(actual, expected)

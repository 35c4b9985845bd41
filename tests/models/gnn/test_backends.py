"""Compare the outputs and gradients of both backends with PyG's."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GATConv, GCNConv
from torch_geometric.utils import scatter

from models.core.hyperedges import Hyperedges
from models.gnn import backend as backend_module
from models.gnn import dropout, pooling, sparse_linear
from models.gnn.backend import EdgeTensors, MessageGraph
from models.gnn.cpu_backend import CpuBackend
from models.gnn.gpu_backend import GpuBackend
from models.gnn.layers import GAT, GCN
from models.learning.clique_expansion import build_clique_expansion
from tests.models.synthetic_data import NODE_COUNT, make_synthetic_edges

ADJACENCY = build_clique_expansion(make_synthetic_edges(120), NODE_COUNT + 2)  # two nodes have no link
EDGE_INDEX = torch.from_numpy(np.stack(ADJACENCY.nonzero())).long()


ONLY_CPU_BACKEND = pytest.mark.parametrize("gnn_backend", ["cpu"], indirect=True)


@pytest.fixture(params=["cpu", "gpu"])
def gnn_backend(request, monkeypatch):
    """Each backend. The GPU's runs on a GPU if there is one, and otherwise on the CPU."""
    torch.manual_seed(0)
    monkeypatch.setattr(backend_module, "_MAX_SEGMENT_LENGTH", 4)
    if request.param == "cpu":
        return CpuBackend(np.random.default_rng(0))
    return GpuBackend(torch.device("cuda" if torch.cuda.is_available() else "cpu"), 0)


def apply_layer(gnn_backend, layer, x):
    return layer.to(gnn_backend.device)(x.to(gnn_backend.device), MessageGraph(ADJACENCY, gnn_backend.device)).cpu()


def pool_with_scatter(vectors, edges, use_mean):
    def reduce_entries(entries, reduction):
        return scatter(vectors[edges.nodes[entries]], torch.from_numpy(edges.entry_rows[entries]), reduce=reduction)

    if use_mean:
        return reduce_entries(slice(None), "mean")
    return (reduce_entries(edges.coefficients <= 0, "max") - reduce_entries(edges.coefficients >= 0, "min")).relu()


def compute_output_and_gradients(function, x, parameters=()):
    x = x.clone().requires_grad_()
    output = function(x)
    upstream = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    return output, *torch.autograd.grad(output, [x, *parameters], upstream)


def assert_layers_match(gnn_backend, layer, pyg_layer, width, preprocess=torch.clone):
    torch.nn.init.normal_(pyg_layer.bias)
    layer.to(gnn_backend.device).load_state_dict(pyg_layer.state_dict())
    x, names = torch.randn(NODE_COUNT + 2, width), [name for name, _ in pyg_layer.named_parameters()]
    x[-1] = 0
    assert_close(
        compute_output_and_gradients(
            lambda x: apply_layer(gnn_backend, layer, preprocess(x)), x, map(layer.get_parameter, names)
        ),
        compute_output_and_gradients(
            lambda x: pyg_layer(preprocess(x), EDGE_INDEX), x, map(pyg_layer.get_parameter, names)
        ),
        atol=1e-4,
        rtol=1e-4,
        check_device=False,
    )


@pytest.mark.parametrize("widths", [(5, 19), (5, 256), (19, 5), (256, 256), (300, 5)])
def test_gcn_equals_gcnconv(gnn_backend, widths):
    assert_layers_match(gnn_backend, GCN(gnn_backend, *widths), GCNConv(*widths), widths[0])


@pytest.mark.parametrize("heads", [1, 3])
@pytest.mark.parametrize("widths", [(5, 19), (5, 256), (64, 256), (19, 5), (300, 5)])
def test_gat_equals_gatconv(gnn_backend, widths, heads):
    assert_layers_match(
        gnn_backend,
        GAT(gnn_backend, *widths, heads, 0.5).eval(),
        GATConv(*widths, heads, dropout=0.5).eval(),
        widths[0],
    )


def test_attention_dropout_is_noisy_but_unbiased(gnn_backend):
    layer, x = GAT(gnn_backend, 3, 4, 2, 0.5), torch.randn(NODE_COUNT + 2, 3)
    torch.nn.init.normal_(layer.lin.weight)
    with torch.no_grad():
        samples = torch.stack([apply_layer(gnn_backend, layer, x) for _ in range(200)])
        exact = apply_layer(gnn_backend, layer.eval(), x)
    assert (samples.mean(dim=0) - exact).abs().mean() < 0.1 * (samples - exact).abs().mean()


@pytest.mark.parametrize("use_mean", [False, True])
@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("parallel_threshold", [0, 10**6])
def test_pooling_equals_scatter(gnn_backend, monkeypatch, directed, use_mean, parallel_threshold):
    on_both_sides = Hyperedges.from_sizes(np.array([3]), np.array([4, 4, 7]), np.array([-1.0, 1, 1]))
    edges = Hyperedges.concatenate([make_synthetic_edges(50, directed=directed), on_both_sides])
    vectors, weight = torch.randn(NODE_COUNT, 137), torch.randn(137, requires_grad=True)
    monkeypatch.setattr(pooling, "_PARALLEL_THRESHOLD", parallel_threshold)
    device = gnn_backend.device
    tensors = EdgeTensors(edges, device)
    assert_close(
        compute_output_and_gradients(lambda x: gnn_backend.pool_edges(x.to(device), tensors, use_mean).cpu(), vectors),
        compute_output_and_gradients(lambda x: pool_with_scatter(x, edges, use_mean), vectors),
    )
    assert_close(
        compute_output_and_gradients(
            lambda x: gnn_backend.pool_and_project(x.to(device), tensors, use_mean, weight.to(device)).cpu(),
            vectors,
            [weight],
        ),
        compute_output_and_gradients(lambda x: pool_with_scatter(x, edges, use_mean) @ weight, vectors, [weight]),
        atol=1e-4,
        rtol=1e-4,
    )


def test_maxmin_gradient_is_not_duplicated_for_tied_members(gnn_backend):
    vectors = torch.tensor([[2.0], [2.0], [1.0]], requires_grad=True)
    edges = EdgeTensors(Hyperedges.from_sets([[0, 1, 2]]), gnn_backend.device)
    gnn_backend.pool_edges(vectors.to(gnn_backend.device), edges, use_mean=False).sum().backward()
    assert [vectors.grad[:2].sum(), vectors.grad[2]] == [1, -1]


@ONLY_CPU_BACKEND
@pytest.mark.parametrize("rate", [0, 0.25])
@pytest.mark.parametrize("activation", [None, "relu", "elu"])
def test_dropout_matches_rate_and_torch_on_kept_values(gnn_backend, monkeypatch, activation, rate):
    monkeypatch.setattr(dropout, "_CHUNK_SIZE", 10_000)
    x = torch.randn(301, 99) * torch.logspace(-6, 2, 99)
    x[0] = 0
    actual = compute_output_and_gradients(lambda x: gnn_backend.apply_dropout(x, rate, activation), x)
    activate = getattr(torch.nn.functional, activation) if activation else torch.clone
    kept = (actual[0] != 0) | (actual[1] != 0)
    assert kept[activate(x) != 0].float().mean() == pytest.approx(1 - rate, abs=0.02)
    assert_close(
        actual, compute_output_and_gradients(lambda x: activate(x) * kept / (1 - rate), x), atol=2e-6, rtol=1e-5
    )
    assert activation != "elu" or kept[0].any()  # the slope at zero is one


@ONLY_CPU_BACKEND
@pytest.mark.parametrize("layers", [(GCNConv, GCN, ()), (GATConv, GAT, (1, 0)), (GATConv, GAT, (2, 0))])
@pytest.mark.parametrize("widths", [(256, 256), (576, 512)])
def test_sparse_hidden_layer_matches_pyg(gnn_backend, monkeypatch, layers, widths):
    monkeypatch.setattr(sparse_linear, "_ROWS_PER_JOB", 48)  # so that there are several blocks, and a short last one
    pyg_class, layer_class, options = layers
    layer, pyg_layer = (
        layer_class(gnn_backend, *widths, *options, hidden=True),
        pyg_class(*widths, *options[:1]),
    )
    assert layer.lin.should_skip_zeros(torch.randn(NODE_COUNT, widths[0]).relu())
    assert_layers_match(gnn_backend, layer, pyg_layer, widths[0], torch.relu)

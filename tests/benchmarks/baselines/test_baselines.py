import numpy as np
import pytest
import torch
from torch_geometric.nn import HypergraphConv

from benchmarks.baselines import similarity
from benchmarks.baselines.hgnn import HGNN, propagate_values
from benchmarks.baselines.hyper_sagnn import HyperSAGNN
from benchmarks.baselines.nhp import NHP, DirectedNHP
from benchmarks.baselines.node2vec import PooledRegression, fit_node2vec
from benchmarks.baselines.transductive import SHC_ALPHA, fit_cmm, fit_shc
from models.core.hyperedges import Hyperedges
from models.gnn.recipe import Recipe
from models.learning.negative_sampling import sample_negatives
from models.learning.pairs import sample_labelled_pairs, split_pairs
from models.learning.settings import TrainingSettings
from tests.models.synthetic_data import (
    NODE_COUNT,
    compute_scorer_auc,
    ignore_progress,
    make_dataset_from_edges,
    make_synthetic_dataset,
    sample_unseen_examples,
)

NEURAL_BASELINES = {
    "NHP-U": lambda inputs, data: NHP(inputs, use_mean_pooling=False),
    "HGNN": HGNN,
    "Hyper-SAGNN": lambda inputs, data: HyperSAGNN(inputs),
}
# A path 0 - 1 - 2 - 3, and the link 0 - 2.
SMALL_ADJACENCY = np.array([[0, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 1], [0, 0, 1, 0]], float)


RECIPES = [
    Recipe.from_settings(TrainingSettings(method="ugcn", recipe=recipe, epochs=epochs, learning_rate=0.01))
    for recipe, epochs in (("paper", 30), ("tuned", 6))
]


@pytest.fixture
def rng():
    torch.manual_seed(0)
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", NEURAL_BASELINES)
@pytest.mark.parametrize("recipe", RECIPES, ids=["paper", "tuned"])
def test_neural_baseline_ranks_unseen_hyperedges_and_is_batch_invariant(name, recipe, rng):
    data = make_synthetic_dataset(150, features=True)
    scorer, (positives, negatives) = (
        NEURAL_BASELINES[name](data.nodes.features.toarray(), data).fit(data, recipe, rng, ignore_progress),
        sample_unseen_examples(data),
    )
    assert compute_scorer_auc(scorer, positives, negatives) > 0.85
    np.testing.assert_allclose(
        scorer.score_existence(positives.select_rows(np.arange(5))), scorer.score_existence(positives)[:5], atol=1e-3
    )


@pytest.mark.parametrize("recipe", RECIPES, ids=["paper", "tuned"])
def test_directed_nhp_ranks_unseen_reactions_and_is_antisymmetric(recipe, rng):
    data = make_synthetic_dataset(150, directed=True, features=True)
    scorer = DirectedNHP(data.nodes.features.toarray(), use_mean_pooling=False).fit(data, recipe, rng, ignore_progress)
    positives, negatives = sample_unseen_examples(data, directed=True)
    assert compute_scorer_auc(scorer, positives, negatives) > 0.85
    np.testing.assert_allclose(scorer.score_orientation(positives), -scorer.score_orientation(positives.swap_sides()))


def test_propagate_values_matches_symmetrised_pyg_convolution(rng):
    incidence = make_synthetic_dataset().edges.to_incidence_matrix(NODE_COUNT)
    layer, values = HypergraphConv(3, 3, bias=False), rng.random((NODE_COUNT, 3), np.float32)
    torch.nn.init.eye_(layer.lin.weight)
    roots = incidence.sum(axis=0)[:, None] ** 0.5
    pyg_output = layer(torch.from_numpy(values / roots), torch.from_numpy(np.stack(incidence.nonzero()[::-1])).long())
    np.testing.assert_allclose(propagate_values(incidence, values), roots * pyg_output.detach().numpy(), rtol=1e-4)


def test_node2vec_ranks_unseen_hyperedges_and_links(rng):
    data, positive_pairs, negative_pairs = split_pairs(make_synthetic_dataset(), 0.3, rng)
    vectors = fit_node2vec(data, rng, ignore_progress)
    negatives = sample_negatives(data.edges, "half", data, rng)[0]
    assert (
        compute_scorer_auc(PooledRegression(vectors, "maxmin", data.edges, negatives), *sample_unseen_examples(data))
        > 0.85
    )
    assert (
        compute_scorer_auc(
            PooledRegression(vectors, "product", *sample_labelled_pairs(data, 1_000, rng)),
            positive_pairs,
            negative_pairs,
        )
        > 0.85
    )


def test_shc_matches_closed_form():
    data = make_synthetic_dataset(40)
    candidates = sample_unseen_examples(data)[1]
    candidates = candidates.select_rows(np.unique(candidates.keys, return_index=True)[1])
    dual = Hyperedges.concatenate([data.edges, candidates]).to_incidence_matrix(NODE_COUNT).toarray().astype(float)
    scaled = dual / np.sqrt(dual.sum(axis=1, keepdims=True) * dual.sum(axis=0).clip(1))
    labels = np.arange(len(dual)) < len(data.edges)
    expected = (1 - SHC_ALPHA) * np.linalg.solve(np.eye(len(dual)) - SHC_ALPHA * scaled @ scaled.T, labels)
    np.testing.assert_allclose(fit_shc(data, candidates).score_existence(candidates), expected[~labels], rtol=1e-4)


def test_cmm_ranks_listed_candidates_and_rejects_others(rng):
    data = make_synthetic_dataset()
    positives, negatives = sample_unseen_examples(data)
    scorer = fit_cmm(data, Hyperedges.concatenate([positives, negatives]), rng, ignore_progress)
    assert compute_scorer_auc(scorer, positives, negatives) > 0.6
    with pytest.raises(KeyError, match="not in the candidate list"):
        scorer.score_existence(Hyperedges.from_sets([range(9)]))


def test_similarity_indices_match_definitions():
    assert similarity.count_common_neighbours(SMALL_ADJACENCY)[0, 3] == 1
    assert similarity.compute_jaccard(SMALL_ADJACENCY)[0, 3] == 1 / 2
    power, damped = np.linalg.matrix_power, SMALL_ADJACENCY / (2 * np.linalg.eigvalsh(SMALL_ADJACENCY).max())
    np.testing.assert_allclose(
        similarity.compute_katz(SMALL_ADJACENCY), sum(power(damped, steps) for steps in range(1, 60))
    )
    visits = sum(
        0.8 * power(0.2 * SMALL_ADJACENCY / SMALL_ADJACENCY.sum(axis=1, keepdims=True), steps) for steps in range(30)
    )
    np.testing.assert_allclose(similarity.compute_random_walk_with_restart(SMALL_ADJACENCY), visits + visits.T)


def test_linked_pair_fraction_counts_each_pair_once():
    scorer = similarity.LinkedPairFraction(make_dataset_from_edges(Hyperedges.from_sets([[0, 1, 2], [0, 1], [2, 3]])))
    assert scorer.score_existence(Hyperedges.from_sets([[0, 1, 3], [0, 1, 2, 3], [0, 3]])).tolist() == [1 / 3, 4 / 6, 0]


def test_similarity_scorer_ranks_held_out_links(rng):
    data, positive_pairs, negative_pairs = split_pairs(make_synthetic_dataset(), 0.3, rng)
    assert (
        compute_scorer_auc(
            similarity.SimilarityScorer(data, similarity.compute_jaccard), positive_pairs, negative_pairs
        )
        > 0.85
    )

import sys

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics.pairwise import cosine_similarity

from models.core.errors import UntrainableError
from models.learning.clique_expansion import build_clique_expansion
from models.learning.deepwalk import sample_random_walks, train_deepwalk
from tests.models.synthetic_data import GROUP_SIZE, NODE_COUNT, ignore_progress, make_synthetic_edges

ADJACENCY = build_clique_expansion(make_synthetic_edges(300), NODE_COUNT + 1)


def test_random_walks_follow_links_and_reach_every_neighbour():
    walks = sample_random_walks(ADJACENCY, np.zeros(300, int), 5, np.random.default_rng(0))
    assert ADJACENCY[walks[:, :-1].ravel(), walks[:, 1:].ravel()].all()
    assert set(walks[:, 1]) == set(ADJACENCY[[0]].indices)


def test_deepwalk_clusters_groups_and_is_deterministic():
    vectors, repeated = (train_deepwalk(ADJACENCY, np.random.default_rng(0), ignore_progress, 16) for _ in range(2))
    nearest = (cosine_similarity(vectors[:NODE_COUNT]) - 2 * np.eye(NODE_COUNT)).argmax(axis=1)
    assert (nearest // GROUP_SIZE == np.arange(NODE_COUNT) // GROUP_SIZE).all()
    assert not vectors[NODE_COUNT].any()
    assert (vectors == repeated).all()


def test_deepwalk_without_gensim_raises_with_install_instructions(monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim.models", None)
    with pytest.raises(UntrainableError, match="install-gensim"):
        train_deepwalk(sp.csr_array(np.ones((2, 2))), np.random.default_rng(0), lambda fraction: None)

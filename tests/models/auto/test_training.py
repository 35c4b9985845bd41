import numpy as np

from models.core.hyperedges import Hyperedges
from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes
from models.learning.dataset import Dataset
from models.learning.dataset_extension import extend_dataset
from models.learning.settings import TrainingSettings
from models.training import train_model


def test_stored_hyperedge_of_unique_nodes_scores_like_a_new_one():
    """With itself masked, each stored hyperedge is three zero-degree nodes, exactly as the new one is."""
    edges = Hyperedges.from_rows(np.arange(900).reshape(-1, 3))
    hypergraph = Hypergraph(Nodes.from_ids(list(map(str, range(900)))), edges, np.zeros(len(edges), bool))
    data = Dataset.from_hypergraph(hypergraph)
    scorer = train_model(hypergraph, TrainingSettings(evaluate=False)).load_scorer(data)
    extended = scorer.extend_nodes(extend_dataset(data, Nodes.from_ids(["a", "b", "c"])))
    new_logit = extended.score_existence(Hyperedges.from_rows(data.node_count + np.arange(3)[None]))
    np.testing.assert_allclose(scorer.score_existence(edges), new_logit[0], atol=1)

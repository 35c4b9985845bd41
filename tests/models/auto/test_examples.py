import numpy as np

from models.auto.examples import sample_new_node_examples
from models.learning.dataset import Dataset
from tests.models.textbook import load_textbook


def test_new_node_positives_have_a_member_without_hyperedges():
    data = Dataset.from_hypergraph(load_textbook())
    examples, subsample = sample_new_node_examples(data, 100, np.random.default_rng(0))
    is_positive = examples.labels[:, 0] == 1
    positives = examples.candidates.select_rows(is_positive)
    assert len(positives)
    assert (positives.count_entries(subsample.degrees[positives.nodes] == 0) > 0).all()
    assert (subsample.index.find_rows(examples.candidates.keys) < 0).all()
    assert ((data.index.find_rows(examples.candidates.keys) >= 0) == is_positive).all()

import pytest

from models.gnn import tuned_examples


@pytest.fixture(autouse=True)
def build_few_batches(monkeypatch):
    """Building the tuned recipe's batches takes most of a small fit's time."""
    monkeypatch.setattr(tuned_examples, "_BATCH_COUNT", 9)

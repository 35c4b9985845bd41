"""DeepWalk (Perozzi, Al-Rfou and Skiena): skip-gram on random walks."""

import sysconfig

import numpy as np
import scipy.sparse as sp

from models.core.arrays import Floats, Ints
from models.core.errors import UntrainableError
from models.core.threads import ProgressCallback

DIMENSIONS = 64
WALKS_PER_NODE, WALK_LENGTH, MIN_WALK_LENGTH, WINDOW = 10, 40, 8, 5
MAX_STEPS = 3_000_000  # walks are shortened on a graph that would exceed this total
_INITIAL_LEARNING_RATE, _FINAL_LEARNING_RATE = 0.025, 0.0001
_WALKS_PER_BATCH = 2_000


def train_deepwalk(
    adjacency: sp.csr_array,
    rng: np.random.Generator,
    progress: ProgressCallback,
    dimensions: int = DIMENSIONS,
    negative_count: int = 0,
) -> Floats:
    """Return node embeddings [nodes, dimensions]. Isolated nodes get zero vectors.

    A positive `negative_count` selects negative sampling instead of the hierarchical softmax.
    """
    try:
        from gensim.models import Word2Vec
    except ModuleNotFoundError:
        raise UntrainableError(
            "This method needs DeepWalk, and gensim is not installed. Where the workers run, run "
            f"{sysconfig.get_path('scripts')}/hyperfill-install-gensim. Or use method auto.",
            code="missing_dependency",
        ) from None
    vectors = np.zeros((adjacency.shape[0], dimensions), np.float32)
    linked_nodes = np.flatnonzero(np.diff(adjacency.indptr))
    if not len(linked_nodes):
        return vectors
    start_nodes = np.concatenate([rng.permutation(linked_nodes) for _ in range(WALKS_PER_NODE)])
    walks = sample_random_walks(
        adjacency, start_nodes, max(MIN_WALK_LENGTH, min(WALK_LENGTH, MAX_STEPS // len(start_nodes))), rng
    )
    model = Word2Vec(
        vector_size=dimensions,
        window=WINDOW,
        min_count=1,
        sample=0,
        sg=1,
        hs=int(not negative_count),
        negative=negative_count,
        workers=1,  # multiple workers would race, so the same seed would give different vectors
        seed=int(rng.integers(2**31)),
    )
    visit_counts = np.bincount(walks.ravel())
    model.build_vocab_from_freq({str(node): int(visit_counts[node]) for node in linked_nodes})
    tokens = np.arange(len(visit_counts)).astype(str).astype(object)
    # Batches let `progress` run in this thread, where it can cancel by raising.
    batches = np.array_split(walks, -(-len(walks) // _WALKS_PER_BATCH))
    learning_rates = np.linspace(_INITIAL_LEARNING_RATE, _FINAL_LEARNING_RATE, len(batches) + 1)
    for batch_index, batch in enumerate(batches):
        progress(batch_index / len(batches))
        rate_options = {"start_alpha": learning_rates[batch_index], "end_alpha": learning_rates[batch_index + 1]}
        model.train(tokens[batch].tolist(), total_examples=len(batch), epochs=1, **rate_options)
    vectors[linked_nodes] = model.wv[tokens[linked_nodes].tolist()]
    return vectors


def sample_random_walks(adjacency: sp.csr_array, start_nodes: Ints, length: int, rng: np.random.Generator) -> Ints:
    """Return uniform random walks [len(start_nodes), length]. Every start node must have a neighbour."""
    degrees = np.diff(adjacency.indptr)
    walks = np.empty((length, len(start_nodes)), np.int32)
    walks[0] = start_nodes
    for step in range(1, length):
        current_nodes = walks[step - 1]
        walks[step] = adjacency.indices[adjacency.indptr[current_nodes] + rng.integers(degrees[current_nodes])]
    return walks.T

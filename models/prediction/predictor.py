"""A loaded model that serves predictions. Thread-safe."""

from collections.abc import Sequence

from models.core.arrays import Floats
from models.core.errors import UnanswerableError
from models.core.hyperedges import Candidate
from models.core.nodes import Nodes
from models.core.results import Completion, CompletionQuery, Direction, Score, ScoreSemantics, Suggestion
from models.prediction.completion import build_query_completer, complete_resolved_queries, describe_queries
from models.prediction.direction import predict_directions
from models.prediction.node_lookup import NO_NODE_FILTER, NodeFilter
from models.prediction.resolution import resolve_candidates
from models.prediction.scoring import PredictionRoute, describe_scores, score_candidates
from models.prediction.suggestion import CandidateSource, Suggester

_BYTES_PER_NODE = 600  # its id, attributes and index entry as Python objects
_COPIES_OF_EDGES = 5  # stored, observed, distinct, and their indexes


class Predictor:
    """Answers `/score`, `/direction`, `/complete` and `/suggest` for a model with target `hyperedges`."""

    def __init__(self, source: CandidateSource) -> None:
        self.context = source.context
        self.suggester = Suggester(source)
        model, hypergraph = self.context.model, self.context.hypergraph
        data = self.context.data
        self.nbytes: int = (
            sum(array.nbytes for array in model.to_arrays().values())
            + _BYTES_PER_NODE * data.node_count
            + _COPIES_OF_EDGES * sum(array.nbytes for array in hypergraph.edges.to_arrays().values())
            + data.graph_pool.nbytes
        )

    def score_candidates(
        self, candidates: Sequence[Candidate], explain: bool = False, nodes: Nodes | None = None
    ) -> list[Score]:
        """Score `candidates`. `nodes` describes members that the model has not seen, for this call only."""
        return score_candidates(self.context, candidates, explain, nodes)

    def predict_directions(
        self, reactions: Sequence[Candidate], explain: bool = False, nodes: Nodes | None = None
    ) -> list[Direction]:
        return predict_directions(self.context, reactions, explain, nodes)

    def complete_queries(
        self,
        queries: Sequence[list[str]],
        limit: int = 10,
        explain: bool = False,
        node_filter: NodeFilter = NO_NODE_FILTER,
    ) -> list[list[Completion]]:
        resolved = resolve_candidates(self.context, queries, balance=False)
        return complete_resolved_queries(resolved, build_query_completer(resolved.context, limit, explain, node_filter))

    def describe_queries(self, queries: Sequence[list[str]]) -> list[CompletionQuery]:
        return describe_queries(self.context, queries)

    def describe_scores(self, route: PredictionRoute) -> ScoreSemantics:
        return describe_scores(self.context, route)

    def suggest_edges(
        self,
        limit: int = 100,
        offset: int = 0,
        containing: Sequence[str] = (),
        explain: bool = False,
        node_filter: NodeFilter = NO_NODE_FILTER,
    ) -> tuple[list[Suggestion], int]:
        """Return one page of the ranking and its total length."""
        return self.suggester.suggest_edges(limit, offset, containing, explain, node_filter)

    def get_embeddings(self) -> tuple[list[str], Floats]:
        """Return the ids of the hypergraph's nodes and their embedding vectors."""
        vectors, node_count = self.context.scorer.get_embeddings(), self.context.data.own_node_count
        if vectors is None:
            raise UnanswerableError("This model has no node embeddings. Train one with method hne, ugcn or ugat.")
        return self.context.ids[:node_count], vectors[:node_count]

"""The four prediction routes (score, direction, complete and suggest), and drawings of their molecules."""

from collections.abc import Callable, Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.api import responses
from app.api.body_parsing import parse_wait_parameter, read_json_body
from app.api.model_resolution import run_with_predictor
from app.api.openapi import CSV_RESPONSES, describe_json_body, describe_wait_parameter
from app.api.responses import build_download_response, build_json_response
from app.api.schemas.common import TableFormatParameter, WaitParameter
from app.api.schemas.predictions import (
    CompleteRequest,
    CompletionResponse,
    DirectionRequest,
    PredictionRequest,
    PredictionResponse,
    RankingResponse,
    ScoreRequest,
    SuggestRequest,
)
from app.api.service import Service
from app.formats import to_candidates
from app.formats.native.reader import to_nodes
from app.storage import hypergraphs
from models.chemistry.molecules import MAX_DRAWN_ATOMS, MAX_SMILES_LENGTH, draw_molecule
from models.core.errors import InvalidInputError, LimitError, UnanswerableError
from models.core.results import Direction, Score, ScoreSemantics, Suggestion
from models.prediction.predictor import Predictor

router = APIRouter(tags=["Predictions"])
_MAX_INLINE_BYTES = 512  # scoring a body this small is faster than dispatching to a thread
_LARGE_REQUEST_COST = 1000
_SVG_TYPE = "image/svg+xml"
_EXPLANATION_COST = 10  # cost of a result with `explain`, relative to one without


@router.post(
    "/score",
    name="score",
    response_model=PredictionResponse[Score],
    openapi_extra=describe_json_body(ScoreRequest) | describe_wait_parameter(),
)
async def score_candidates(request: Request) -> Response:
    """Score how likely each candidate is to be a true hyperedge."""
    service = Service.from_request(request)
    body = await read_json_body(request, ScoreRequest, service.settings)
    _check_result_count(service, body, len(body.candidates), "candidates")

    def compute_response(model_id: str, predictor: Predictor) -> Response:
        candidates = to_candidates(body.candidates, "candidates", service.limits)
        results = predictor.score_candidates(candidates, body.explain, to_nodes(body.nodes, service.limits))
        return _build_prediction_response(model_id, predictor.describe_scores("score"), results)

    def can_run_inline(predictor: Predictor) -> bool:
        """Anything but lists of node ids may need the compound table or RDKit, which are slow to open."""
        index = predictor.context.data.nodes.index
        return (
            not (body.explain or body.nodes)
            and 0 < int(request.headers.get("content-length", 0)) <= _MAX_INLINE_BYTES
            and all(type(nodes) is list and all(str(node) in index for node in nodes) for nodes in body.candidates)
        )

    return await _dispatch_prediction(
        service, body, len(body.candidates), parse_wait_parameter(request), compute_response, can_run_inline
    )


@router.post(
    "/direction",
    name="direction",
    response_model=PredictionResponse[Direction],
    openapi_extra=describe_json_body(DirectionRequest),
)
async def predict_directions(request: Request, wait: WaitParameter = 0) -> Response:
    """Predict the direction of each reaction. For an undirected node set, also predict the two sides."""
    service = Service.from_request(request)
    body = await read_json_body(request, DirectionRequest, service.settings)
    _check_result_count(service, body, len(body.reactions), "reactions")
    if (
        body.hypergraph is not None
        and not (await service.run_query(hypergraphs.get_hypergraph_row, body.hypergraph))["directed"]
    ):
        raise UnanswerableError("This hypergraph is undirected. To learn direction, upload hyperedges with two sides.")

    def compute_response(model_id: str, predictor: Predictor) -> Response:
        reactions = to_candidates(body.reactions, "reactions", service.limits)
        results = predictor.predict_directions(reactions, body.explain, to_nodes(body.nodes, service.limits))
        return _build_prediction_response(model_id, predictor.describe_scores("direction"), results)

    return await _dispatch_prediction(service, body, len(body.reactions), wait, compute_response)


@router.post(
    "/complete",
    name="complete",
    response_model=CompletionResponse,
    responses=CSV_RESPONSES,
    openapi_extra=describe_json_body(CompleteRequest),
)
async def complete_hyperedges(
    request: Request, wait: WaitParameter = 0, form: TableFormatParameter = "json"
) -> Response:
    """Rank the nodes most likely to be missing from each partial hyperedge, best first."""
    service = Service.from_request(request)
    body = await read_json_body(request, CompleteRequest, service.settings)
    _check_result_count(service, body, len(body.queries) * body.limit, "results (queries times limit)")
    to_candidates(list(body.queries), "queries", service.limits)

    def compute_response(model_id: str, predictor: Predictor) -> Response:
        results = predictor.complete_queries(body.queries, body.limit, body.explain, body.limits)
        if form == "csv":
            return build_download_response(
                responses.format_completions_csv(body.queries, results), "text/csv", "completions.csv"
            )
        return _build_prediction_response(
            model_id, predictor.describe_scores("complete"), results, queries=predictor.describe_queries(body.queries)
        )

    return await _dispatch_prediction(service, body, len(body.queries) * body.limit, wait, compute_response)


@router.post(
    "/suggest",
    name="suggest",
    response_model=RankingResponse[Suggestion],
    responses=CSV_RESPONSES,
    openapi_extra=describe_json_body(SuggestRequest),
)
async def suggest_hyperedges(
    request: Request, wait: WaitParameter = 0, form: TableFormatParameter = "json"
) -> Response:
    """Rank the hyperedges most likely to be missing, best first. Candidates come from the model's pool, or are
    generated if it has none.
    """
    service = Service.from_request(request)
    body = await read_json_body(request, SuggestRequest, service.settings)
    _check_result_count(service, body, body.limit, "suggestions")

    def compute_response(model_id: str, predictor: Predictor) -> Response:
        results, total = predictor.suggest_edges(body.limit, body.offset, body.containing, body.explain, body.limits)
        if form == "csv":
            return build_download_response(responses.format_suggestions_csv(results), "text/csv", "suggestions.csv")
        return _build_prediction_response(model_id, predictor.describe_scores("suggest"), results, total=total)

    return await _dispatch_prediction(service, body, body.limit, wait, compute_response)


@router.get(
    "/molecules/drawing",
    name="draw_molecule",
    response_class=Response,
    responses={200: {"content": {_SVG_TYPE: {"schema": {"type": "string"}}}}},
)
def get_molecule_drawing(smiles: Annotated[str, Query(max_length=MAX_SMILES_LENGTH)]) -> Response:
    """Draw a molecule as SVG. A prediction's `evidence` has the `smiles` of its members."""
    if (drawing := draw_molecule(smiles)) is None:
        raise InvalidInputError(
            f"smiles must be a valid molecule of at most {MAX_DRAWN_ATOMS} atoms.", code="invalid_smiles", path="smiles"
        )
    return Response(drawing, media_type=_SVG_TYPE, headers={"Cache-Control": "private, max-age=86400"})


async def _dispatch_prediction(
    service: Service,
    body: PredictionRequest,
    result_count: int,
    wait: float,
    compute_response: Callable[[str, Predictor], Response],
    can_run_inline: Callable[[Predictor], bool] | None = None,
) -> Response:
    """Resolve the model and call `compute_response`, on the event loop if `can_run_inline`, or else in a thread."""

    async def run_prediction(model_id: str, predictor: Predictor) -> Response:
        if can_run_inline and can_run_inline(predictor):
            return compute_response(model_id, predictor)
        return await service.run_computation(
            lambda: compute_response(model_id, predictor),
            model_id,
            large=_estimate_cost(body, result_count) > _LARGE_REQUEST_COST,
        )

    return await run_with_predictor(service, body, wait, run_prediction)


def _build_prediction_response(
    model_id: str, meaning: ScoreSemantics, results: Sequence[object], **extra_fields: object
) -> Response:
    return build_json_response({"model": model_id, "results": results, "meaning": meaning, **extra_fields})


def _estimate_cost(body: PredictionRequest, result_count: int) -> int:
    return result_count * _EXPLANATION_COST if body.explain else result_count


def _check_result_count(service: Service, body: PredictionRequest, result_count: int, item_label: str) -> None:
    if _estimate_cost(body, result_count) > (limit := service.settings.max_candidates):
        raise LimitError(
            f"This asks for {result_count} {item_label}, and the limit for one request is {limit}, or "
            f"{limit // _EXPLANATION_COST} with `explain` (HYPERFILL_MAX_CANDIDATES). Split it into several."
        )

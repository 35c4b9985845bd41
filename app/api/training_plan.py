"""Validation of training jobs before they are queued, and inheritance of training settings by child hypergraphs."""

from typing import NamedTuple, Self

import sqlalchemy as sa

from app import catalogue
from app.api.schemas.models import TrainingRequest
from app.api.service import Service
from app.jobs.inputs import TrainingInputIds
from app.settings import Settings
from app.storage import hypergraphs, models
from app.storage.jobs import MODELS
from models.core.errors import InvalidInputError, LimitError
from models.core.hypergraph import Hypergraph, TimeUnit
from models.learning.settings import TrainingSettings
from models.pools.matching import PoolReport
from models.training import check_trainable


class TrainingPlan(NamedTuple):
    """A training job that has not been queued yet."""

    settings: TrainingSettings = TrainingSettings()
    inputs: TrainingInputIds = TrainingInputIds()
    name: str | None = None
    pool_report: PoolReport | None = None

    @classmethod
    def from_request(cls, body: TrainingRequest, time_unit: TimeUnit | None = None) -> Self:
        inputs = resolve_training_inputs(body.pool, body.references, test=body.test, test_fakes=body.test_fakes)
        return cls(body.to_settings(time_unit), inputs, body.name)


def resolve_training_inputs(
    pool: str | None, references: list[str] | None, **test_inputs: str | None
) -> TrainingInputIds:
    """Deduplicate `references`. If None, they default to the catalogue's when `pool` is the catalogue, else to none."""
    if references is None:
        references = [catalogue.CATALOGUE_NAME] if pool == catalogue.CATALOGUE_NAME else []
    return TrainingInputIds(pool, list(dict.fromkeys(references)), **test_inputs)


def inherit_training_plan(connection: sa.Connection, parent_id: str, model_id: str | None) -> TrainingPlan:
    """Return the plan of `model_id` or, if None, of the default model of the nearest ancestor that has one."""
    row = MODELS.get_row(connection, model_id) if model_id else None
    ancestor_id: str | None = parent_id
    while row is None and ancestor_id is not None:
        row = next(iter(models.list_usable_models(connection, ancestor_id)), None)
        ancestor_id = hypergraphs.get_hypergraph_row(connection, ancestor_id)["parent"]
    if row is None:
        return TrainingPlan()
    existing_ids = hypergraphs.find_existing_ids(connection, row["references"]) | {catalogue.CATALOGUE_NAME}
    references = [reference for reference in row["references"] if reference in existing_ids]
    pool_from = row["id"] if row["status"] == "ready" else row["pool_from"] or row["id"]
    inputs = TrainingInputIds(row["pool"], references, pool_from=pool_from)
    return TrainingPlan(TrainingSettings.model_validate(row["settings"]), inputs)


async def check_limits_and_inputs(service: Service, plan: TrainingPlan) -> None:
    """Raise `InvalidInputError` if a setting of `plan` exceeds its limit, or an input does not exist."""
    _check_limits(plan.settings, service.settings)
    await service.run_query(_check_inputs_exist, plan.inputs)


async def validate_training_plan(service: Service, plan: TrainingPlan, content: bytes) -> TrainingPlan:
    """Raise the errors that are detectable without training, and return `plan` with its pool report.

    References are not loaded, because there may be up to 1,000.
    """
    await check_limits_and_inputs(service, plan)

    def check_inputs() -> PoolReport | None:
        hypergraph = Hypergraph.from_bytes(content)
        pool, test = (
            plan.inputs.load_pool(service.run_query_sync, hypergraph),
            plan.inputs.load_test(service.run_query_sync),
        )
        return check_trainable(hypergraph, plan.settings, pool, user_test_set=test)

    return plan._replace(pool_report=await service.run_computation(check_inputs))


def enqueue_training(service: Service, connection: sa.Connection, hypergraph_id: str, plan: TrainingPlan) -> str:
    """Insert a model and queue its job. Return the model's id."""
    service.warmup.preload_method(plan.settings)
    row = service.enqueue_job(
        connection,
        MODELS,
        hypergraph=hypergraph_id,
        name=plan.name,
        settings=plan.settings.model_dump(mode="json"),
        resolved_settings=plan.settings.resolve_defaults().model_dump(mode="json"),
        pool_report=plan.pool_report and plan.pool_report.model_dump(mode="json"),
        **plan.inputs._asdict(),
    )
    return str(row["id"])


def _check_limits(settings: TrainingSettings, limits: Settings) -> None:
    for name in ("hidden_size", "heads", "epochs"):
        if (getattr(settings, name) or 0) > (limit := getattr(limits, f"max_{name}")):
            raise InvalidInputError(
                f"{name}: the limit is {limit} (HYPERFILL_MAX_{name.upper()}).", code=LimitError.code, path=name
            )


def _check_inputs_exist(connection: sa.Connection, inputs: TrainingInputIds) -> None:
    ids_by_path = {"pool": None if inputs.pool_from else inputs.pool}
    ids_by_path |= {f"references[{index}]": reference for index, reference in enumerate(inputs.references)}
    if catalogue.CATALOGUE_NAME in ids_by_path.values():
        catalogue.load_media()  # raises if the catalogue is not installed
    required_ids = {
        path: hypergraph_id for path, hypergraph_id in ids_by_path.items() if hypergraph_id != catalogue.CATALOGUE_NAME
    }
    required_ids |= {"test": inputs.test, "test_fakes": inputs.test_fakes}
    existing_ids = hypergraphs.find_existing_ids(
        connection, [hypergraph_id for hypergraph_id in required_ids.values() if hypergraph_id is not None]
    )
    for path, hypergraph_id in required_ids.items():
        if hypergraph_id is not None and hypergraph_id not in existing_ids:
            raise InvalidInputError(
                f"{path}: there is no hypergraph with the id {hypergraph_id[:80]!r}.",
                code="unknown_hypergraph",
                path=path,
            )

"""API-side job storage. The row of a model or fill is also the state of its job, which workers update through
`attempts`.
"""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from app.errors import ConflictError, NotFoundError
from app.storage import tables
from models.core.errors import HyperfillError

JobStatus = Literal["queued", "running", "ready", "failed", "cancelled"]
UNFINISHED_STATUSES = ("queued", "running")


class JobTable(NamedTuple):
    """The table of one job type, and the operations on its rows."""

    job_type: str
    table: sa.Table

    @property
    def is_unfinished(self) -> sa.ColumnElement[bool]:
        return self.table.c.status.in_(UNFINISHED_STATUSES)

    @property
    def newest_first(self) -> tuple[sa.ColumnElement[Any], ...]:
        return self.table.c.created_at.desc(), self.table.c.id

    def insert_row(self, connection: sa.Connection, **columns: Any) -> str:
        job_id = tables.generate_id()
        state = {"id": job_id, "ticket": job_id, "created_at": time.time(), **build_initial_state()}
        try:
            connection.execute(self.table.insert().values(state | columns))
        except sa.exc.IntegrityError:
            if model_id := columns.get("model"):
                raise NotFoundError("model", model_id) from None
            raise NotFoundError("hypergraph", columns.get("draft") or columns["hypergraph"]) from None
        return job_id

    def get_row(self, connection: sa.Connection, job_id: str) -> sa.RowMapping:
        row = connection.execute(self.table.select().where(self.table.c.id == job_id)).mappings().first()
        if row is None:
            raise NotFoundError(self.job_type, job_id)
        return row

    def list_rows(
        self,
        connection: sa.Connection,
        /,
        limit: int,
        offset: int,
        omit: Collection[str] = ("report",),
        **filters: str | None,
    ) -> tuple[Sequence[sa.RowMapping], int]:
        """Return one page of rows, newest first and without the columns in `omit`, and the total row count."""
        conditions = [self.table.c[name] == value for name, value in filters.items() if value is not None]
        query = sa.select(*(column for column in self.table.c if column.name not in omit)).where(*conditions)
        rows = connection.execute(query.order_by(*self.newest_first).limit(limit).offset(offset))
        count_query = sa.select(sa.func.count()).select_from(self.table).where(*conditions)
        return rows.mappings().all(), connection.execute(count_query).scalar_one()

    def find_existing_ids(self, connection: sa.Connection, job_ids: Collection[str]) -> set[str]:
        return set(connection.scalars(sa.select(self.table.c.id).where(self.table.c.id.in_(job_ids))))

    def count_by_status(self, connection: sa.Connection) -> dict[str, int]:
        status = self.table.c.status
        return dict(connection.execute(sa.select(status, sa.func.count()).group_by(status)).tuples().all())

    def cancel_job(self, connection: sa.Connection, job_id: str) -> sa.RowMapping:
        statement = self.table.update().where(self.table.c.id == job_id, self.is_unfinished)
        connection.execute(statement.values(status="cancelled", finished_at=time.time()))
        row = self.get_row(connection, job_id)
        if row["status"] != "cancelled":
            raise ConflictError(
                f"This {self.job_type} is already {row['status']}, so there is nothing to cancel.",
                f"DELETE /{self.job_type}s/{job_id} removes it.",
                code="job_finished",
            )
        return row

    def fail_jobs(self, connection: sa.Connection, condition: sa.ColumnElement[bool], error: HyperfillError) -> None:
        """Mark the unfinished jobs that meet `condition` as failed with `error`."""
        statement = self.table.update().where(condition, self.is_unfinished)
        connection.execute(
            statement.values(status="failed", error=str(error), error_code=error.code, finished_at=time.time())
        )

    def delete_row(self, connection: sa.Connection, job_id: str) -> None:
        if not connection.execute(self.table.delete().where(self.table.c.id == job_id)).rowcount:
            raise NotFoundError(self.job_type, job_id)


MODELS = JobTable("model", tables.models)
FILLS = JobTable("fill", tables.fills)
JOB_TABLES = (MODELS, FILLS)

_UNFINISHED_IDS_QUERY = sa.union_all(*(sa.select(jobs.table.c.id).where(jobs.is_unfinished) for jobs in JOB_TABLES))
_QUEUED_COUNT_QUERY = sa.select(sa.func.count()).select_from(
    sa.union_all(*(sa.select(jobs.table.c.id).where(jobs.table.c.status == "queued") for jobs in JOB_TABLES)).subquery()
)


def build_initial_state() -> dict[str, Any]:
    """Return the column values of a newly queued job."""
    return {"status": "queued", "progress": 0, "crashes": 0, "started_at": None, "finished_at": None, "error": None}


def find_dependent_jobs(connection: sa.Connection, hypergraph_id: str) -> list[str]:
    """Return the ids of the unfinished models and fills that use `hypergraph_id` as a training input."""
    models, fills = tables.models.c, tables.fills.c
    model_query = sa.select(*models["id", "references", "pool", "test", "test_fakes"])
    inputs_by_id: dict[str, Mapping[Any, Any]] = {
        row["id"]: row
        for row in connection.execute(model_query.where(MODELS.is_unfinished, ~models.retraining)).mappings()
    }
    fill_query = sa.select(fills.id, fills.training).where(FILLS.is_unfinished, fills.training.is_not(None))
    inputs_by_id |= {fill_id: training["inputs"] for fill_id, training in connection.execute(fill_query)}
    return [
        job_id
        for job_id, inputs in inputs_by_id.items()
        if hypergraph_id in (*inputs["references"], inputs["pool"], inputs["test"], inputs["test_fakes"])
    ]


def get_unfinished_ids(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(_UNFINISHED_IDS_QUERY))


def count_queued_jobs(connection: sa.Connection) -> int:
    return connection.execute(_QUEUED_COUNT_QUERY).scalar_one()

"""Worker-side job state transitions.

Every update is conditional on the attempt's claim token. An attempt whose job was cancelled, deleted or claimed by
another worker therefore changes nothing, and each function is safe to retry after a lost connection.
"""

import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from app.storage.jobs import JOB_TABLES, JobTable
from models.core.errors import HyperfillError

StoreResult = Callable[[sa.Connection], dict[str, Any]]
"""A callback that stores a job's result and returns the column values to set in the job's row."""


class JobAttempt(NamedTuple):
    job_table: JobTable
    row: sa.RowMapping  # snapshot from the start of the attempt


def claim_job(connection: sa.Connection, workflow_id: str, claim_token: str) -> JobAttempt | None:
    """Claim the job, or return None if it has ended. A job still `running` under another claim counts as a crash."""
    for job_table in JOB_TABLES:
        table = job_table.table
        crash_increment = sa.case(((table.c.status == "running") & (table.c.claim != claim_token), 1), else_=0)
        statement = table.update().where(table.c.ticket == workflow_id, job_table.is_unfinished)
        statement = statement.values(status="running", claim=claim_token, progress=0, started_at=time.time())
        statement = statement.values(crashes=table.c.crashes + crash_increment)
        if row := connection.execute(statement.returning(table)).mappings().first():
            return JobAttempt(job_table, row)
    return None


def update_job_progress(connection: sa.Connection, attempt: JobAttempt, progress: float) -> bool:
    """Store `progress`. Return False if `attempt` no longer owns an unfinished job."""
    return _update_claimed_row(connection, attempt, progress=progress)


def release_attempt(connection: sa.Connection, attempt: JobAttempt) -> None:
    """Set the job's status back to `queued`, without counting a crash."""
    _update_claimed_row(connection, attempt, status="queued", progress=0, started_at=None)


def publish_result(connection: sa.Connection, attempt: JobAttempt, store_result: StoreResult) -> bool:
    """Store the result and mark the job ready. Return False if `attempt` no longer owns the job.

    The first update locks the row, so the job cannot be cancelled between storing the result and setting the status.
    """
    if not update_job_progress(connection, attempt, 1):
        return False
    columns = store_result(connection)
    return _update_claimed_row(connection, attempt, status="ready", finished_at=time.time(), **columns)


def fail_attempt(connection: sa.Connection, attempt: JobAttempt, error: HyperfillError) -> None:
    attempt.job_table.fail_jobs(connection, _build_claim_condition(attempt), error)


def fail_unfinished_jobs(connection: sa.Connection, workflow_ids: Collection[str], reason: str) -> None:
    for job_table in JOB_TABLES:
        error = HyperfillError(reason, code="internal_error")
        job_table.fail_jobs(connection, job_table.table.c.ticket.in_(workflow_ids), error)


def _build_claim_condition(attempt: JobAttempt) -> sa.ColumnElement[bool]:
    columns = attempt.job_table.table.c
    return sa.and_(columns.id == attempt.row["id"], columns.claim == attempt.row["claim"])


def _update_claimed_row(connection: sa.Connection, attempt: JobAttempt, **columns: Any) -> bool:
    statement = attempt.job_table.table.update().where(_build_claim_condition(attempt), attempt.job_table.is_unfinished)
    return bool(connection.execute(statement.values(**columns)).rowcount)

"""Worker heartbeats. A worker without a row is considered dead, and its job is requeued."""

import socket

import sqlalchemy as sa

from app.storage.database import build_now_expression
from app.storage.tables import workers


def record_heartbeat(connection: sa.Connection, worker_id: str) -> None:
    statement = workers.update().where(workers.c.id == worker_id).values(seen_at=build_now_expression(connection))
    if not connection.execute(statement).rowcount:
        connection.execute(
            workers.insert().values(id=worker_id, host=socket.gethostname(), seen_at=build_now_expression(connection))
        )


def get_worker_ids(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(workers.c.id)))


def list_live_hosts(connection: sa.Connection, timeout: float) -> list[str]:
    """Return the hostname of each worker with a heartbeat in the last `timeout` seconds."""
    return list(
        connection.scalars(
            sa.select(workers.c.host).where(workers.c.seen_at >= build_now_expression(connection) - timeout)
        )
    )


def delete_worker(connection: sa.Connection, worker_id: str) -> None:
    connection.execute(workers.delete().where(workers.c.id == worker_id))


def delete_expired_workers(connection: sa.Connection, timeout: float) -> None:
    connection.execute(workers.delete().where(workers.c.seen_at < build_now_expression(connection) - timeout))

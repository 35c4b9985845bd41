"""The job queue, and the only module that uses DBOS. A job's only argument is its workflow id (the `ticket` column)."""

from collections.abc import Callable, Collection

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from app.storage.database import Database

_APPLICATION_NAME, _QUEUE_NAME, _WORKFLOW_NAME = "hyperfill", "training", "train"  # also used for fills
_APPLICATION_VERSION = "1"  # constant, like the names above, so that jobs queued before an upgrade run after it


def create_queue_tables(database: Database) -> None:
    DBOS.migrate(database.url.render_as_string(hide_password=False))


class JobProducer:
    """Enqueues jobs from an API process."""

    def __init__(self, database: Database) -> None:
        self._client = DBOSClient(
            system_database_engine=database.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=_APPLICATION_NAME,
            retry_connection_errors=False,
        )

    def enqueue_workflow(self, connection: sa.Connection, workflow_id: str) -> None:
        """Enqueue in the transaction of `connection`, so that a workflow and its job row are committed atomically."""
        options = EnqueueOptions(
            queue_name=_QUEUE_NAME,
            workflow_name=_WORKFLOW_NAME,
            workflow_id=workflow_id,
            app_version=_APPLICATION_VERSION,
        )
        self._client.enqueue_in_transaction(connection, options, workflow_id)


class JobConsumer:
    """Dequeues jobs in a worker, and calls `run_job` for one at a time in a separate thread. Create one per process."""

    def __init__(self, database: Database, worker_id: str, run_job: Callable[[str], None]) -> None:
        DBOS(
            config={
                "name": _APPLICATION_NAME,
                "system_database_url": database.url.render_as_string(hide_password=False),
                "system_database_engine": database.engine,
                "application_version": _APPLICATION_VERSION,
                "executor_id": worker_id,
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "use_listen_notify": False,
                "log_level": "WARNING",
            }
        )

        # Attempts are counted in the job's row, which unlike DBOS distinguishes a crash from a clean shutdown.
        @DBOS.workflow(name=_WORKFLOW_NAME, max_recovery_attempts=None)
        def run_workflow(workflow_id: str) -> None:
            run_job(workflow_id)

        DBOS.launch()
        DBOS.register_queue(_QUEUE_NAME, worker_concurrency=1)

    def wake_queue(self) -> None:
        DBOS.wake_queue(_QUEUE_NAME)

    def get_busy_worker_ids(self) -> set[str]:
        workflows = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
        return {workflow.executor_id for workflow in workflows if workflow.executor_id}

    def requeue_workflows(self, worker_ids: Collection[str]) -> None:
        DBOS.recover_workflows(list(worker_ids))

    def list_finished_workflows(self) -> list[str]:
        workflows = DBOS.list_workflows(status=["SUCCESS", "ERROR"], limit=500, load_input=False, load_output=False)
        return [workflow.workflow_id for workflow in workflows]

    def delete_workflows(self, workflow_ids: list[str]) -> None:
        DBOS.delete_workflows(workflow_ids)

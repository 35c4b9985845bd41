"""Service errors. File and training errors are in `models.core.errors`."""

from models.core.errors import HyperfillError


class StartupError(HyperfillError):
    """The service can't start with these settings."""


class RequestError(HyperfillError):
    """An error with a `message` for any user, and optional `advice` for direct API callers.

    `resource_id` is the id of the hypergraph, model or fill whose state causes the error.
    """

    def __init__(
        self, message: str, advice: str = "", *, code: str | None = None, resource_id: str | None = None
    ) -> None:
        super().__init__(f"{message} {advice}".rstrip(), code=code)
        self.message, self.resource_id = message, resource_id


class NotFoundError(RequestError):
    code = "not_found"

    def __init__(self, resource_type: str, identifier: str) -> None:
        super().__init__(
            f"There is no {resource_type} with the id {identifier[:80]!r}.",
            f"GET /{resource_type}s lists those that exist.",
        )


class ConflictError(RequestError):
    """The model or fill is not in a state that allows this."""

    code = "conflict"


class StillTrainingError(ConflictError):
    """The same request will work once training ends."""

    code = "still_training"

    def __init__(self, model_id: str) -> None:
        super().__init__(
            f"Model {model_id} is not trained yet. Try again later.",
            "?wait=SECONDS waits for it.",
            resource_id=model_id,
        )


class HypergraphInUseError(ConflictError):
    """Unfinished jobs depend on the hypergraph to be deleted."""

    code = "hypergraph_in_use"

    def __init__(self, job_ids: list[str]) -> None:
        subject = "A job that is" if len(job_ids) == 1 else f"{len(job_ids)} jobs that are"
        super().__init__(
            f"{subject} not finished yet would fail without this hypergraph. Wait for the job to end, or cancel it.",
            "`needed_by` lists the jobs, and ?force=true deletes it anyway.",
        )
        self.job_ids = job_ids


class UnavailableError(RequestError):
    """The service cannot handle requests at the moment."""


class DiskFullError(HyperfillError):
    code = "disk_full"

    def __init__(self) -> None:
        super().__init__(
            "The database's disk is full, and nothing was stored. Delete a hypergraph or model, or free other space."
        )


class QueueFullError(RequestError):
    code = "queue_full"

    def __init__(self, limit: int) -> None:
        super().__init__(
            f"The queue is at its limit of {limit} jobs (HYPERFILL_MAX_QUEUED_JOBS). Try again later, or cancel a job.",
            "An upload with ?train=false does not queue a job.",
        )

"""Base classes of the stored resources: hypergraphs, models and fills."""

import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Protocol, Self

from hyperfill.client.errors import JobError, UnreachableError
from hyperfill.client.inputs import InputData
from hyperfill.client.progress import ProgressCallback
from hyperfill.client.responses import Json
from hyperfill.client.transport import HttpTransport

_POLL_SECONDS = 0.3  # interval between progress updates; the long poll returns as soon as a job ends
_QUEUE_NOTICE_SECONDS = 3


class Session(Protocol):
    """The part of `Service` that resources use. `Service` documents each member."""

    http: HttpTransport

    def catalogue(self) -> Json: ...

    def read(self, data: InputData) -> list[Any]: ...

    def read_nodes(self, data: InputData, node_table: InputData) -> list[Json]: ...

    def training_request(self, options: Mapping[str, Any]) -> Json: ...

    def post_file(
        self,
        path: str,
        data: InputData,
        fields: Mapping[str, Any],
        *,
        extra_files: Mapping[str, InputData] | None = None,
        query: Mapping[str, Any] | None = None,
        omit_read_options: bool = False,
    ) -> Json: ...

    def progress(self, label: str) -> AbstractContextManager[ProgressCallback]: ...

    def check_on(self, job: JobResource) -> None: ...

    def abandon(self, job: JobResource) -> None: ...


class StoredResource:
    """A resource stored by a service. `info` is its most recently fetched API record."""

    kind: ClassVar[str]

    def __init__(self, service: Session, info: Json) -> None:
        self.service = service
        self.info = info

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.label}>"

    @property
    def id(self) -> str:
        return str(self.info["id"])

    @property
    def name(self) -> str | None:
        return self.info.get("name")

    @property
    def label(self) -> str:
        return self.name or self.id

    @property
    def path(self) -> str:
        return f"/{self.kind}s/{self.id}"

    def refresh(self) -> Self:
        """Fetch `info` again, and return `self`."""
        self.info = self.service.http.get(self.path)
        return self

    def delete(self) -> None:
        self.service.http.send_request("DELETE", self.path)

    def _get_field(self, name: str) -> Any:
        """Return `info[name]`, fetching the full record if necessary. Lists omit large fields, or null them."""
        if self.info.get(name) is None:
            self.refresh()
        return self.info[name]


class RenamableResource(StoredResource):
    def rename(self, name: str) -> Self:
        """Rename the resource, and return `self`.

        Args:
            name: The new name.
        """
        self.info = self.service.http.request_json("PATCH", self.path, json={"name": name})
        return self


class JobResource(StoredResource):
    """A resource that a worker computes asynchronously."""

    activity: ClassVar[str]

    @property
    def status(self) -> str:
        """`queued`, `running`, `ready`, `failed` or `cancelled`."""
        return str(self.info["status"])

    @property
    def finished(self) -> bool:
        return self.status not in ("queued", "running")

    def wait(self) -> Self:
        """Block until the job is ready, and return `self`. Raise JobError if it fails or is cancelled."""
        if not self.finished:
            self.watch()
        if self.status == "cancelled":
            raise JobError(f"{self.activity} was cancelled.", code="cancelled")
        if self.status == "failed":
            raise JobError(f"{self.activity} failed: {self.info['error']}", code=self.info.get("error_code"))
        return self

    def wait_or_cancel(self) -> Self:
        """Like `wait`, but cancel the job on an interrupt such as Ctrl-C."""
        try:
            return self.wait()
        except KeyboardInterrupt, SystemExit:
            self.service.abandon(self)
            raise

    def watch(self) -> None:
        """Show progress until the job finishes, whatever its final status."""
        start = time.monotonic()
        with self.service.progress(self._get_progress_label()) as update_progress:
            while not self.finished:
                self.service.check_on(self)
                if self.status == "running":
                    update_progress(self.info["progress"], None)
                elif time.monotonic() - start > _QUEUE_NOTICE_SECONDS:
                    update_progress(None, "Waiting for a worker")
                try:
                    self.info = self.service.http.poll_job(self.path, _POLL_SECONDS)
                except UnreachableError as error:
                    raise UnreachableError(
                        f"{error} The job of {self.kind} {self.id} was not cancelled.", code=error.code
                    ) from None

    def cancel(self) -> Self:
        self.info = self.service.http.post(f"{self.path}/cancel")
        return self

    def _get_progress_label(self) -> str:
        return self.activity

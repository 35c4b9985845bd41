"""The `Service` client and `connect`."""

import json
import logging
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, Self, Unpack

from hyperfill.client.errors import AmbiguousFileError, HyperfillError, OptionError, RefusedError
from hyperfill.client.files import check_writable, infer_file_format, list_files
from hyperfill.client.fill_request import DraftFillRequest
from hyperfill.client.inputs import InputData, PathLike, to_input_file
from hyperfill.client.lookup import find_resource
from hyperfill.client.optional_dependencies import check_no_custom_constraints
from hyperfill.client.options import CATALOGUE, DraftOptions, ReadOptions, check_option_names, select_set_options
from hyperfill.client.progress import ProgressCallback, show_progress
from hyperfill.client.resource import JobResource
from hyperfill.client.responses import Json
from hyperfill.client.stored_resources import Fill, Hypergraph, Model, UnmetConditionsError, fetch_hypergraph
from hyperfill.client.transport import HttpTransport

DEFAULT_URL = "http://127.0.0.1:8000"
licence_log = logging.getLogger("hyperfill.licence")


class Service:
    """A client of a running service, created by `connect` or `local`. Use `http` for any other API request."""

    def __init__(self, http: HttpTransport, show_progress: bool = True) -> None:
        self.http = http
        self.interrupted = threading.Event()
        """Set it to raise KeyboardInterrupt in threads that wait for a job. Ctrl-C reaches only the main thread."""
        self._show_progress = show_progress
        self._catalogue: Json | None = None
        self._has_logged_terms = False

    def __repr__(self) -> str:
        return f"<Service at {self.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.http.close()

    @property
    def url(self) -> str:
        return self.http.url

    # Uploads

    def upload(
        self, data: InputData, *, name: str | None = None, node_table: InputData = None, **options: Unpack[ReadOptions]
    ) -> Hypergraph:
        """Store data as a hypergraph, without training a model.

        Args:
            data: A path, a file's bytes, a cobra.Model, a DataFrame, an XGI hypergraph, or a list or dict of
                hyperedges.
            name: The hypergraph's name.
            node_table: A table of node attributes and features.
            **options: Read options, such as `node_column`.
        """
        fields = {**options, "name": name, "train": False}
        return Hypergraph(self, self.post_file("/hypergraphs", data, fields, extra_files={"node_table": node_table}))

    def preview(
        self, data: InputData, *, name: str | None = None, node_table: InputData = None, **options: Unpack[ReadOptions]
    ) -> Json:
        """Return the `report` and `statistics` of an upload, without storing anything.

        Args:
            data: Any data that `upload` accepts.
            name: The hypergraph's name.
            node_table: A table of node attributes and features.
            **options: Read options, such as `node_column`.
        """
        fields = {**options, "name": name, "dry_run": True}
        return self.post_file("/hypergraphs", data, fields, extra_files={"node_table": node_table})

    def read(self, data: InputData, **options: Unpack[ReadOptions]) -> list[Any]:
        """Parse data into a list of hyperedges. The service stores it only for the duration of the call.

        Args:
            data: Any data that `upload` accepts.
            **options: Read options, such as `node_column`.
        """
        return list(self._parse_document(data, None, options)["hyperedges"])

    def read_nodes(self, data: InputData, node_table: InputData) -> list[Json]:
        """Like `read`, but return the nodes of `data` with the attributes and features in `node_table`.

        Args:
            data: Any data that `upload` accepts.
            node_table: A table of node attributes and features.
        """
        return list(self._parse_document(data, node_table, {})["nodes"])

    def upload_model(self, path: PathLike, *, name: str | None = None) -> Model:
        """Store a model file as a ready model with its hypergraph.

        Args:
            path: A file written by `Model.save`.
            name: The model's name.
        """
        return Model(self, self.post_file("/models", path, {}, query=select_set_options({"name": name})))

    def fill(self, draft: InputData, *, output: PathLike | None = None, **options: Unpack[DraftOptions]) -> Fill:
        """Run `hyperfill.fill` on this service. The draft, its model and the result remain stored.

        Args:
            draft: A cobra.Model, a path, or a stored hypergraph or its name.
            output: A path to which the filled model is also written.
            **options: Fill, training and read options, as for `hyperfill.fill`.
        """
        check_option_names(options, DraftOptions, "fill")
        check_no_custom_constraints(draft)
        if output is not None:
            check_writable(Path(output).expanduser())
            infer_file_format(Path(output))
        request = DraftFillRequest(self, options)
        fill = self.as_stored(draft, select_set_options(options, ReadOptions)).fill_with(request, wait=False)
        with suppress(UnmetConditionsError):  # raised again below, once the partial result is saved
            fill.wait_or_cancel()
        if output is not None:
            fill.save(output)
        fill.keep_model(draft)
        return fill.wait()

    # Lookup

    def hypergraphs(self) -> list[Hypergraph]:
        """Return all hypergraphs, newest first."""
        return [Hypergraph(self, info) for info in self.http.get_all_pages("/hypergraphs")]

    def models(self) -> list[Model]:
        """Return all models, newest first."""
        return [Model(self, info) for info in self.http.get_all_pages("/models")]

    def fills(self) -> list[Fill]:
        """Return all fills, newest first."""
        return [Fill(self, info) for info in self.http.get_all_pages("/fills")]

    def hypergraph(self, name: str) -> Hypergraph:
        """Look up a hypergraph.

        Args:
            name: Its name or id, or a prefix of either. A duplicated name resolves to the newest hypergraph.
        """
        return find_resource(name, "hypergraph", self.hypergraphs)

    def model(self, name: str) -> Model:
        """Look up a model.

        Args:
            name: Its name or id, or a prefix of either. A duplicated name resolves to the newest model.
        """
        return find_resource(name, "model", self.models)

    def methods(self) -> Json:
        """Return the available training `methods` and `targets`."""
        return self.http.get("/methods")

    def catalogue(self) -> Json:
        """Return whether BiGG's catalogue is `installed`, with its `terms`, `references` and `media`."""
        self._catalogue = self._catalogue or self.http.get("/catalogue")
        return self._catalogue

    # Helpers for the other classes of this package

    def hypergraph_from(self, info: Json) -> Hypergraph:
        return Hypergraph(self, info)

    def hypergraph_with_id(self, id: str) -> Hypergraph:
        return fetch_hypergraph(self, id)

    def as_stored(self, data: InputData, options: Mapping[str, Any] | None = None) -> Hypergraph:
        """Return `data` as a stored hypergraph, uploading it if necessary.

        Args:
            data: A hypergraph or uploadable data. A string that is not an existing path names a stored hypergraph.
            options: Read options for an upload.
        """
        if isinstance(data, Hypergraph):
            return data
        if isinstance(data, str) and not Path(data).expanduser().exists():
            return find_resource(data, "file or stored hypergraph", self.hypergraphs)
        return self.upload(data, **options or {})

    def training_request(self, options: Mapping[str, Any]) -> Json:
        """Return the API request for training, with each source replaced by its id. Upload sources that are not stored.

        Args:
            options: Training options.
        """
        request = select_set_options(options)
        for name in ("method", "target"):  # validate before any file is stored
            if name in request:
                self._check_supported(name, request[name])
        for name in ("pool", "test", "test_fakes"):
            if name in request:
                request[name] = self._resolve_source_id(request[name])
        if (references := request.get("references")) is not None:
            reference_list = references if isinstance(references, list | tuple | set | Iterator) else [references]
            request["references"] = [
                self._resolve_source_id(source)
                for reference in reference_list
                for source in _expand_directory(reference)
            ]
        return request

    def post_file(
        self,
        path: str,
        data: InputData,
        fields: Mapping[str, Any],
        *,
        extra_files: Mapping[str, InputData] | None = None,
        query: Mapping[str, Any] | None = None,
        omit_read_options: bool = False,
    ) -> Json:
        """Post `data` as a multipart form, and return the response.

        Args:
            path: The API route.
            data: The uploadable data for the `file` field.
            fields: The other form fields.
            extra_files: Further files, by field name.
            query: The query parameters.
            omit_read_options: Omit the read options implied by `data`, for a route that accepts none.
        """
        fields = select_set_options(fields)
        file = to_input_file(data, fields)
        parts = {"file": file.multipart_field} | {
            name: to_input_file(extra_file).multipart_field
            for name, extra_file in select_set_options(extra_files or {}).items()
        }
        if not omit_read_options:
            fields = {**file.options, **fields}
        with self.progress(f"Reading {file.name}"):
            try:
                return self.http.post(path, files=parts, data=fields, params=query)
            except RefusedError as error:
                error.filename = str(data) if isinstance(data, str | os.PathLike) else file.name
                raise

    def progress(self, label: str) -> AbstractContextManager[ProgressCallback]:
        """Return a context manager that displays progress under `label` and yields its update callback."""
        return show_progress(label, self._show_progress)

    def check_on(self, job: JobResource) -> None:
        """Raise if waiting for `job` should stop. Called on every poll."""
        if self.interrupted.is_set():
            raise KeyboardInterrupt

    def abandon(self, job: JobResource) -> None:
        """Cancel `job`, ignoring errors: it may have finished already, or the service may have stopped."""
        with suppress(HyperfillError):
            job.cancel()

    def _parse_document(self, data: InputData, node_table: InputData, options: ReadOptions) -> Json:
        hypergraph = self.upload(data, name="(being read)", node_table=node_table, **options | {"single_nodes": True})
        try:
            return dict(json.loads(hypergraph.export("json")))
        finally:
            hypergraph.delete()

    def _check_supported(self, option: str, value: str) -> None:
        supported = [entry["name"] for entry in self.methods()[f"{option}s"]]
        if value not in supported:
            raise OptionError(f"`{option}`: {value!r} is not one of {', '.join(supported)}.")

    def _resolve_source_id(self, source: InputData) -> str:
        if isinstance(source, str) and source == CATALOGUE:
            return self._resolve_catalogue_id()
        try:
            return self.as_stored(source).id
        except AmbiguousFileError as error:
            raise HyperfillError(
                f"{error.filename} can be read in several ways, and the read options do not apply to it here. "
                f"Upload it separately, and then pass its name."
            ) from error

    def _resolve_catalogue_id(self) -> str:
        if not self.catalogue()["installed"]:
            raise HyperfillError(f"The catalogue is not installed. {self.catalogue()['install']} Or pass `pool`.")
        if not self._has_logged_terms:
            self._has_logged_terms = True
            licence_log.warning("%s", self.catalogue()["terms"])
        return CATALOGUE


def connect(
    url: str | None = None,
    key: str | None = None,
    *,
    progress: bool = True,
    patience: float = 60,
    timeout: float | None = None,
) -> Service:
    """Connect to a running service.

    Args:
        url: The service's URL. Defaults to HYPERFILL_URL, or else port 8000 on this host.
        key: The API key. Defaults to HYPERFILL_API_KEY.
        progress: Whether to show progress.
        patience: The retry timeout in seconds. While the service is busy or unavailable, a request that is safe to
            repeat is retried for up to this long.
        timeout: The read timeout of one request in seconds, which does not limit a job. Defaults to
            HYPERFILL_TIMEOUT_SECONDS, or else 600.
    """
    return Service(
        HttpTransport(url or os.environ.get("HYPERFILL_URL") or DEFAULT_URL, key, patience, timeout), progress
    )


def _expand_directory(source: InputData) -> list[InputData]:
    is_path = isinstance(source, os.PathLike) or (isinstance(source, str) and source != CATALOGUE)
    return list(list_files(Path(source).expanduser())) if is_path and Path(source).expanduser().is_dir() else [source]

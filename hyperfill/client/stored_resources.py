"""Hypergraphs, models and fills. They share a module because each has methods that return the others."""

import json
import logging
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, cast

from hyperfill.client.errors import HyperfillError, JobError
from hyperfill.client.files import check_writable, infer_file_format, write_file
from hyperfill.client.fill_request import DraftFillRequest, FillRequest
from hyperfill.client.inputs import InputData, PathLike, to_list
from hyperfill.client.optional_dependencies import copy_with_additions, import_optional, is_instance, read_cobra
from hyperfill.client.options import (
    FileFormat,
    FillOptions,
    ReadOptions,
    TrainAndFillOptions,
    TrainingOptions,
    check_option_names,
    select_set_options,
)
from hyperfill.client.predictions import PredictionSource
from hyperfill.client.resource import JobResource, RenamableResource, Session, StoredResource
from hyperfill.client.responses import Json, Suggestion, build_data_frame

if TYPE_CHECKING:
    import cobra
    import pandas

_MAX_UNMET_SHOWN = 3
log = logging.getLogger("hyperfill")


class Hypergraph(PredictionSource, RenamableResource):
    """A stored, immutable hypergraph. Adding hyperedges creates a new hypergraph."""

    kind = "hypergraph"

    def __repr__(self) -> str:
        return f"<Hypergraph {format_headline(self.info)}>"

    @property
    def directed(self) -> bool:
        return bool(self.info["directed"])

    @property
    def metabolic(self) -> bool:
        """Whether the hyperedges are reactions, as opposed to other directed data such as emails."""
        return bool(self.info["metabolic"])

    @property
    def report(self) -> Json:
        """The import report: how the file was read, and what is excluded from training."""
        return dict(self._get_field("report"))

    @property
    def statistics(self) -> Json:
        return dict(self._get_field("statistics"))

    def nodes(self, containing: str = "") -> list[Json]:
        """Return the nodes.

        Args:
            containing: If set, return only nodes whose id or name contains this text.
        """
        return self.service.http.get_all_pages(f"{self.path}/nodes", q=containing)

    def models(self) -> list[Model]:
        """Return this hypergraph's models, newest first."""
        return [Model(self.service, info) for info in self.service.http.get_all_pages("/models", hypergraph=self.id)]

    @property
    def default_model(self) -> Model | None:
        """The pinned model, which serves this hypergraph's predictions. If None, the newest suitable model does."""
        model_id = self.refresh().info["default_model"]
        return Model(self.service, self.service.http.get(f"/models/{model_id}")) if model_id else None

    def pin_model(self, model: Model | None) -> Self:
        """Set `default_model`, and return `self`.

        Args:
            model: One of this hypergraph's models, or None to unpin.
        """
        self.info = self.service.http.request_json("PATCH", self.path, json={"default_model": model and model.id})
        return self

    def train(self, *, name: str | None = None, wait: bool = True, **options: Unpack[TrainingOptions]) -> Model:
        """Train a model on this hypergraph.

        Args:
            name: The model's name.
            wait: Whether to block until training ends. An interrupt then cancels the job.
            **options: Training options. `pool` contains the candidates to rank, and `references` are similar
                hypergraphs to learn from. Each is a stored hypergraph or its name, `"bigg"` for the catalogue, or any
                data that `Service.upload` accepts.
        """
        return self.train_with(self.service.training_request({**options, "name": name}), wait)

    def train_with(self, body: Json, wait: bool = True) -> Model:
        """Train a model from a prepared API request.

        Args:
            body: The request body, as `Service.training_request` returns it.
            wait: Whether to block until training ends.
        """
        with self.service.progress(f"Checking {self.label}"):
            model = Model(self.service, self.service.http.create_job(f"{self.path}/models", body))
        return model.wait_or_cancel() if wait else model

    def fill(self, *, name: str | None = None, wait: bool = True, **options: Unpack[TrainAndFillOptions]) -> Fill:
        """Train a model and fill this draft with it, as one job. The result is a new hypergraph.

        Args:
            name: The new hypergraph's name.
            wait: Whether to block until the fill ends. An interrupt then cancels the job.
            **options: Fill and training options, as for `hyperfill.fill`.

        Raises:
            UnmetConditionsError: A medium is not met, or no positive row of the growth table is.
        """
        check_option_names(options, TrainAndFillOptions, "fill")
        return self.fill_with(DraftFillRequest(self.service, options), name=name, wait=wait)

    def fill_with(self, request: DraftFillRequest, *, name: str | None = None, wait: bool = True) -> Fill:
        """Like `fill`, with options that were resolved in advance.

        Args:
            request: The resolved options.
            name: The new hypergraph's name.
            wait: Whether to block until the fill ends.
        """
        return _start_fill(self, self.id, request, name, wait)

    def extend(
        self,
        data: InputData,
        *,
        name: str | None = None,
        train: bool = False,
        wait: bool = True,
        **options: Unpack[ReadOptions],
    ) -> Hypergraph:
        """Return a new hypergraph with this one's hyperedges plus those in `data`.

        Args:
            data: Any data that `Service.upload` accepts.
            name: The new hypergraph's name.
            train: Whether to train a model with the settings of this hypergraph's newest model.
            wait: Whether to block until that training ends.
            **options: Read options for `data`.
        """
        fields = {**options, "name": name}
        info = self.service.post_file(f"{self.path}/children", data, fields, query={"train": train})
        if info["model"] and wait:
            info["model"] = Model(self.service, info["model"]).wait_or_cancel().info
        return Hypergraph(self.service, info)

    def export(self, format: FileFormat = "json") -> bytes:
        """Return the hypergraph as file content. Log a warning for any data that the format cannot represent.

        Args:
            format: The file format.
        """
        return _download_export(self, format=format)

    def list_export_losses(self) -> dict[FileFormat, list[str]]:
        """Return what each export format would omit. A format that cannot represent this hypergraph is absent."""
        return cast(dict[FileFormat, list[str]], self.service.http.get(f"{self.path}/export/losses"))

    def save(self, path: PathLike, format: FileFormat | None = None) -> None:
        """Write the hypergraph to a file.

        Args:
            path: The output path. It is compressed if it ends with `.gz`.
            format: The file format. By default it is inferred from the suffix, and `.json` means COBRA JSON for a
                metabolic model.
        """
        path, format = _resolve_output(path, format, self.metabolic)
        write_file(path, self.export(format))

    def to_cobra(self) -> cobra.Model:
        """Return the hypergraph as a cobra.Model."""
        return read_cobra(self.export_for_cobra())

    def export_for_cobra(self) -> bytes:
        """Export as SBML if the upload was SBML, to preserve groups and notes. Otherwise use the faster COBRA JSON."""
        return self.export("sbml" if self.report["format"] == "sbml" else "cobra")

    def to_xgi(self) -> Any:
        """Return an xgi.Hypergraph, or an xgi.DiHypergraph if this hypergraph is directed."""
        return import_optional("xgi").from_hif_dict(json.loads(self.export("hif")))

    def delete(self, *, force: bool = False) -> None:
        """Delete the hypergraph and its models.

        Args:
            force: Delete it even if a model in training uses it as a pool or reference.
        """
        self.service.http.send_request("DELETE", self.path, params={"force": True} if force else None)

    def _get_pending_model(self) -> Model | None:
        return next((model for model in reversed(self.models()) if not model.finished), None)


class Model(PredictionSource, JobResource, RenamableResource):
    """A stored model, which may still be training."""

    kind = "model"
    activity = "Training"

    def __repr__(self) -> str:
        return f"<Model {self.label}: {self.settings['method']}, {self.settings['target']}, {self.status}>"

    @property
    def settings(self) -> Json:
        return dict(self.info["settings"])

    @property
    def evaluation(self) -> Json | None:
        """The metrics on held-out hyperedges. Its `summary` field describes them as text."""
        evaluation: Json | None = self.info["evaluation"]
        return evaluation

    @property
    def hypergraph(self) -> Hypergraph:
        return fetch_hypergraph(self.service, self.info["hypergraph"])

    def fill(self, *, name: str | None = None, wait: bool = True, **options: Unpack[FillOptions]) -> Fill:
        """Add the pool reactions that growth requires, as a new hypergraph.

        Args:
            name: The new hypergraph's name.
            wait: Whether to block until the fill ends. An interrupt then cancels the job.
            **options: Fill options, such as `medium` and `top`.

        Raises:
            UnmetConditionsError: A medium is not met, or no positive row of the growth table is.
        """
        check_option_names(options, FillOptions, "fill")
        return _start_fill(self.wait(), self.info["hypergraph"], FillRequest(self.service, options), name, wait)

    def review(self, suggestions: Iterable[str | Suggestion]) -> Json:
        """Run the safety checks on suggestions and return the result. Nothing is stored.

        Args:
            suggestions: Results of `suggest`, or their ids.
        """
        with self.service.progress("Checking the suggestions"):
            return self.service.http.post(
                "/review", json={"model": self.id, "suggestions": _get_suggestion_ids(suggestions)}
            )

    def accept(
        self, suggestions: Iterable[str | Suggestion], *, name: str | None = None, insist: bool = False
    ) -> Hypergraph:
        """Return a new hypergraph with the model's hyperedges plus `suggestions`.

        Args:
            suggestions: Results of `suggest`, or their ids.
            name: The new hypergraph's name.
            insist: Add the suggestions even if they fail the safety checks.

        Raises:
            UnsafeAdditionError: A suggestion fails a check and `insist` is false.
        """
        body = {"model": self.id, "suggestions": _get_suggestion_ids(suggestions), "name": name, "insist": insist}
        with self.service.progress("Adding the suggestions"):
            info = self.service.http.post(f"/hypergraphs/{self.info['hypergraph']}/children", json=body)
        return Hypergraph(self.service, info)

    def embeddings(self) -> pandas.DataFrame:
        """Return the node embeddings, one row per node. Not every method has them."""
        response = self.wait().service.http.get(f"{self.path}/embeddings")
        return import_optional("pandas").DataFrame(response["vectors"], index=response["nodes"]).rename_axis("node")

    def export_split(self, format: Literal["json", "csv"] = "json") -> bytes:
        """Return the evaluation's held-out hyperedges and negatives, with their scores, as file content.

        Args:
            format: The file format.
        """
        return self.wait().service.http.send_request("GET", f"{self.path}/split", params={"format": format}).content

    def save(self, path: PathLike) -> None:
        """Write the model and its hypergraph to one file, which `Service.upload_model` reads on any installation.

        Args:
            path: The output path.
        """
        path = Path(path).expanduser()
        check_writable(path)
        self.wait()
        with self.service.progress("Downloading the model"):
            write_file(path, self.service.http.send_request("GET", f"{self.path}/file").content)

    def _get_pending_model(self) -> Self:
        return self.refresh()

    def _get_progress_label(self) -> str:
        return f"Training {self.settings['method']}"


class Fill(JobResource):
    """A gap-filling job and its result. The tables are DataFrames, and `info` has the same data as plain dicts."""

    kind = "fill"
    activity = "Filling"

    def __init__(self, service: Session, info: Json, table_row_count: int | None = None) -> None:
        """`table_row_count` counts the trailing conditions from a growth table. It is None for a looked-up fill."""
        super().__init__(service, info)
        self._table_row_count = table_row_count
        self._document: bytes | None = None
        self._draft: cobra.Model | None = None

    def __repr__(self) -> str:
        return f"<Fill {self.id}: {self.info['summary'] or self.status}>"

    @property
    def summary(self) -> str:
        """The outcome as text."""
        return str(self._get_result_field("summary"))

    @property
    def hypergraph(self) -> Hypergraph:
        """The stored hypergraph of the draft plus the additions."""
        if (hypergraph_id := self._get_result_field("hypergraph")) is None:
            raise HyperfillError(f"The hypergraph that fill {self.id} created was deleted.", code="result_deleted")
        return fetch_hypergraph(self.service, hypergraph_id)

    @cached_property
    def model(self) -> cobra.Model:
        """The draft plus the additions, as a new cobra.Model with the draft's original medium."""
        if self._document is None:
            model = self.hypergraph.to_cobra()
        elif self._draft is None:
            model = read_cobra(self._document)
        else:
            model = copy_with_additions(self._draft, self._document)
        if (objective := self._get_field("settings")["objective"]) and objective in model.reactions:
            model.objective = objective
            model.objective_direction = "max"
        return model

    @property
    def media(self) -> dict[str, dict[str, float]]:
        """Each condition's medium, in the format of `cobra.Model.medium`."""
        return {outcome["name"]: outcome["medium"] for outcome in self._get_result_field("conditions")}

    @property
    def added(self) -> pandas.DataFrame:
        """The added reactions, each with its score and reason."""
        return build_data_frame(self._get_result_field("added"), ["id", "name", "equation", "score", "reason", "why"])

    @property
    def conditions(self) -> pandas.DataFrame:
        """Each condition's growth before and after the fill, and whether the condition is met."""
        return build_data_frame(
            self._get_result_field("conditions"), ["name", "grows", "before", "after", "met", "why"]
        )

    @property
    def passed_over(self) -> pandas.DataFrame:
        """The reactions that were skipped because they fail a safety check."""
        return build_data_frame(
            self._get_result_field("passed_over"), ["id", "name", "equation", "score", "reason", "why"]
        )

    @property
    def leads(self) -> pandas.DataFrame:
        """The next best suggestions, which are neither checked nor added."""
        return build_data_frame(self._get_result_field("leads"), ["id", "name", "equation", "score"])

    def wait(self) -> Self:
        """Block until the fill is ready, and return `self`.

        Raises:
            JobError: The job failed or was cancelled.
            UnmetConditionsError: This client started the fill, and it did not meet the requested conditions.
        """
        outcomes = self._get_result_field("conditions")
        if self._table_row_count is None:
            return self
        table_start = len(outcomes) - self._table_row_count
        unmet = [outcome for outcome in outcomes[:table_start] if not outcome["met"]]
        positive_rows = [outcome for outcome in outcomes[table_start:] if outcome["grows"]]
        messages = [f"Not met: {outcome['name']}. {outcome['why']}" for outcome in unmet[:_MAX_UNMET_SHOWN]]
        if len(unmet) > _MAX_UNMET_SHOWN:
            messages.append(f"{len(unmet) - _MAX_UNMET_SHOWN:,} more conditions are not met.")
        if positive_rows and not any(outcome["met"] for outcome in positive_rows):
            first_row = positive_rows[0]
            messages.append(f"No positive row of the growth table is met. {first_row['name']}: {first_row['why']}")
        if messages:
            raise UnmetConditionsError(" ".join(messages), self)
        return self

    def save(self, path: PathLike, format: FileFormat | None = None, *, condition: str | None = None) -> None:
        """Write the filled model to a file. The service must still be running.

        Args:
            path: The output path. It is compressed if it ends with `.gz`.
            format: The file format. By default it is inferred from the suffix, as in `Hypergraph.save`.
            condition: The name of a condition whose medium the file gets. By default it keeps the draft's medium.
        """
        hypergraph = self.hypergraph
        path, format = _resolve_output(path, format, hypergraph.metabolic)
        if condition is None:
            write_file(path, hypergraph.export(format))
        else:
            write_file(path, _download_export(self, format=format, condition=condition))

    def keep_model(self, draft: object) -> None:
        """Download the data for `model`, so that it is available after the service stops.

        Args:
            draft: The draft that the caller passed to `fill`.
        """
        hypergraph = self.hypergraph
        if is_instance(draft, "cobra", "Model"):
            self._draft = draft
            self._document = hypergraph.export("cobra")
            _ = self.model  # evaluate now, because the caller may modify the draft later
        elif hypergraph.directed:
            self._document = hypergraph.export_for_cobra()

    def _get_result_field(self, name: str) -> Any:
        """Return a field of the finished fill, whether or not its conditions are met."""
        super().wait()
        return self._get_field(name)


class UnmetConditionsError(JobError):
    """A fill ended without meeting a requested medium, or any positive row of a growth table.

    `fill` is the partial result, with the additions that were possible.
    """

    code = "unmet_conditions"

    def __init__(self, detail: str, fill: Fill | None = None) -> None:
        super().__init__(detail)
        self.fill = fill

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        """Omit `fill`, whose connection cannot be pickled, so that the error can leave a worker process."""
        return type(self), (self.detail,)


def fetch_hypergraph(service: Session, hypergraph_id: str) -> Hypergraph:
    return Hypergraph(service, service.http.get(f"/hypergraphs/{hypergraph_id}"))


def format_headline(info: Json) -> str:
    """Return a one-line summary of a hypergraph's name and size."""
    edge_noun = "reactions" if info["directed"] else "hyperedges"
    size = f"{info['hyperedge_count']:,} {edge_noun} on {info['node_count']:,} nodes"
    return f"{info['name'] or info.get('id')}: {size}"


def _get_suggestion_ids(suggestions: Iterable[str | Suggestion]) -> list[str]:
    return [suggestion["id"] if isinstance(suggestion, dict) else suggestion for suggestion in to_list(suggestions)]


def _start_fill(source: StoredResource, draft_id: str, request: FillRequest, name: str | None, wait: bool) -> Fill:
    """Queue a fill from `source`, which is a model or the draft itself."""
    body, table_row_count = request.build_body(draft_id)
    body |= select_set_options({source.kind: source.id, "name": name})
    with source.service.progress("Checking the conditions"):
        fill = Fill(source.service, source.service.http.create_job("/fills", body), table_row_count)
    return fill.wait_or_cancel() if wait else fill


def _download_export(resource: StoredResource, **query: str) -> bytes:
    """Return an export of `resource`. Log a warning for any data that the format cannot represent."""
    with resource.service.progress("Exporting"):
        response = resource.service.http.send_request("GET", f"{resource.path}/export", params=query)
    for warning in json.loads(response.headers.get("hyperfill-losses", "[]")):
        log.warning("%s: %s", resource.label, warning)
    return response.content


def _resolve_output(path: PathLike, file_format: FileFormat | None, is_metabolic: bool) -> tuple[Path, FileFormat]:
    """Check that `path` is writable, and infer `file_format` from its suffix if it is None."""
    path = Path(path).expanduser()
    check_writable(path)
    if file_format is None:
        file_format = infer_file_format(path)
        if file_format == "json" and is_metabolic:
            file_format = "cobra"
    return path, file_format

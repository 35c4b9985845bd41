"""The model file format: a signature, a SHA-256 of the body, and a safetensors body with the model and
its hypergraph.
"""

import hashlib
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from app import catalogue, conversions, formats
from app.formats import ImportReport, ReadLimits
from app.storage.new_hypergraph import NewHypergraph
from models.core.arrays import pack_arrays, unpack_arrays
from models.core.errors import HyperfillError, InvalidInputError, UnanswerableError
from models.core.hypergraph import Hypergraph
from models.integrity import DamagedModelError, check_model
from models.learning.settings import TrainingSettings
from models.model import Model
from models.predictor import load_predictor

_SIGNATURE = b"hyperfill model\n"
_HEADER_BYTES = len(_SIGNATURE) + hashlib.sha256().digest_size
_FORMAT_VERSION = 1


class ModelFileMetadata(BaseModel):
    """Values of the model and hypergraph rows that cannot be derived from their serialized content."""

    model_name: str | None
    hypergraph_name: str | None
    report: ImportReport
    resolved_settings: TrainingSettings | None = None
    uses_catalogue_pool: bool = False
    uses_catalogue_references: bool = False

    def to_model_columns(self) -> dict[str, Any]:
        """Return columns of the `models` table. Of the training inputs, only the catalogue is portable."""
        columns: dict[str, Any] = self.model_dump(mode="json", include={"resolved_settings"})
        if catalogue.is_installed():
            columns["pool"] = catalogue.CATALOGUE_NAME if self.uses_catalogue_pool else None
            columns["references"] = [catalogue.CATALOGUE_NAME] if self.uses_catalogue_references else []
        return columns


class UnpackedModel(NamedTuple):
    hypergraph: NewHypergraph
    name: str | None
    columns: dict[str, Any]  # columns of the `models` table
    content: bytes


def serialize_model_file(model: bytes, hypergraph: bytes, source: bytes | None, labels: ModelFileMetadata) -> bytes:
    parts = {"model": model, "hypergraph": hypergraph, "source": source or b""}
    document = {"version": _FORMAT_VERSION, "labels": labels.model_dump(mode="json")}
    body = pack_arrays({name: np.frombuffer(part, np.uint8) for name, part in parts.items()}, document)
    return _SIGNATURE + hashlib.sha256(body).digest() + body


def parse_model_file(file: bytes, limits: ReadLimits) -> UnpackedModel:
    """Parse and validate a model file.

    Runs in a reader process and makes test predictions there, so that a file that crashes a kernel is rejected.
    """
    if not file.startswith(_SIGNATURE):
        raise InvalidInputError(
            "This is not a model file. One that was downloaded from hyperfill ends in .hyperfill.",
            code="unsupported_format",
        )
    body = file[_HEADER_BYTES:]
    if hashlib.sha256(body).digest() != file[len(_SIGNATURE) : _HEADER_BYTES]:
        raise DamagedModelError("it was truncated or modified")
    try:
        return _unpack_body(body, limits)
    except InvalidInputError, MemoryError:
        raise
    except HyperfillError as error:
        raise InvalidInputError(str(error), code="incompatible_model") from None
    except Exception as error:  # the checksum does not prove origin, so the loaders may raise anything
        raise DamagedModelError("its contents are inconsistent") from error


def _unpack_body(body: bytes, limits: ReadLimits) -> UnpackedModel:
    parts, document = unpack_arrays(body)
    if document["version"] > _FORMAT_VERSION:
        raise InvalidInputError("This model file was written by a newer hyperfill. Upgrade hyperfill to read it.")
    labels = ModelFileMetadata.model_validate(document["labels"])
    model_content, hypergraph_content, source = (parts[name].tobytes() for name in ("model", "hypergraph", "source"))
    hypergraph, model = Hypergraph.from_bytes(hypergraph_content), Model.from_bytes(model_content)
    for stored in filter(None, (hypergraph, model.pool)):
        _check_size_limits(stored, limits)
    check_model(model, hypergraph)
    _run_smoke_test(model, hypergraph)
    if source:
        formats.export_hypergraph(hypergraph, source, None, "json")
    columns = conversions.compute_hypergraph_columns(hypergraph) | {"report": labels.report.model_dump(mode="json")}
    return UnpackedModel(
        NewHypergraph(columns, hypergraph_content, source or None).with_name(labels.hypergraph_name),
        labels.model_name,
        conversions.compute_model_columns(model)
        | {"settings": model.settings.model_dump(mode="json")}
        | labels.to_model_columns(),
        model_content,
    )


def _check_size_limits(hypergraph: Hypergraph, limits: ReadLimits) -> None:
    features = hypergraph.nodes.features
    limits.check_limit("hyperedges", len(hypergraph.edges), "The model has too many hyperedges")
    limits.check_limit("hyperedge_size", int(hypergraph.edges.sizes.max(initial=0)), "A hyperedge has too many nodes")
    limits.check_limit(
        "feature_width", 0 if features is None else features.shape[1], "The nodes have too many features"
    )


def _run_smoke_test(model: Model, hypergraph: Hypergraph) -> None:
    """Run each prediction task once, to detect errors that the checks of single arrays miss."""
    predictor, ids = load_predictor(model, hypergraph), hypergraph.nodes.ids
    pairs = [ids[:2], ids[-2:]]
    for run_prediction in (
        lambda: predictor.score_candidates(pairs, explain=True),
        lambda: predictor.complete_queries([ids[-1:]]),
        lambda: predictor.predict_directions(pairs),
        lambda: model.pool and predictor.suggest_edges(1, explain=True),  # without a pool, it is too slow
    ):
        with suppress(UnanswerableError):
            run_prediction()

"""Convert fill options to an API request."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hyperfill.client.errors import AmbiguousFileError, OptionError
from hyperfill.client.inputs import to_input_file, to_list
from hyperfill.client.optional_dependencies import is_instance
from hyperfill.client.options import CATALOGUE, FillOptions, TrainingOptions, select_set_options
from hyperfill.client.resource import Session
from hyperfill.client.responses import Json

_COMPLETE = "complete"
_GROWTH_TABLE_OPTIONS = ("base", "element", "replaces")
_TOP_LEVEL_TRAINING_FIELDS = ("pool", "references", "seed")


class FillRequest:
    """Fill options, validated and resolved once for any number of drafts. The service parses their files."""

    def __init__(self, service: Session, options: Mapping[str, Any]) -> None:
        self._service = service
        self._fields = fields = select_set_options(options, FillOptions)
        # Buffer the files: they may be pipes, and a growth table is sent once per draft.
        self._growth_table, self._custom_media = (
            to_input_file(fields.pop(name)) if name in fields else None for name in ("growth", "media")
        )
        self._table_options = {name: fields.pop(name) for name in _GROWTH_TABLE_OPTIONS if name in fields}
        if self._table_options and not self._growth_table:
            raise OptionError(
                f"`{next(iter(self._table_options))}` applies to a table of growth results, so it requires `growth`."
            )
        self._conditions = list(fields.pop("conditions", ()))
        for name, medium in _list_named_media(fields.pop("medium", ())):
            conditions = _resolve_medium(service, medium, self._custom_media)
            self._conditions += [conditions[0] | {"name": name}] if name and len(conditions) == 1 else conditions
        if self._custom_media and not (self._conditions or self._growth_table):
            raise OptionError("`media` only defines media. Select one with `medium`, or pass the file as `medium`.")
        self._secreted = to_list(fields.pop("secrete", ()))
        if "forbid" in fields:
            fields["forbid"] = to_list(fields["forbid"])
        if "weights" in fields:
            fields["weights"] = _read_weights(service, fields["weights"])

    def build_body(self, draft_id: str) -> tuple[Json, int]:
        """Return the request body for a stored draft, and how many of its last conditions are growth table rows."""
        table_rows = []
        if self._growth_table:
            options = self._table_options | {"hypergraph": draft_id}
            table_rows = _read_conditions(self._service, self._growth_table, options, self._custom_media)
        conditions = self._conditions + table_rows
        if self._secreted:
            conditions = [_add_secretions(condition, self._secreted) for condition in conditions or [{}]]
        return self._fields | {"conditions": conditions}, len(table_rows)


class DraftFillRequest(FillRequest):
    """A request for one job that trains and fills. Its pool and references are uploaded once."""

    def __init__(self, service: Session, options: Mapping[str, Any]) -> None:
        super().__init__(service, options)
        training = service.training_request(select_set_options(options, TrainingOptions))
        if "pool" not in training and not training.get("references"):
            # Also the service's default, but this checks the installation before an upload, and logs the licence.
            training |= service.training_request({"pool": CATALOGUE})
        self._fields |= {name: training.pop(name) for name in _TOP_LEVEL_TRAINING_FIELDS if name in training}
        self._fields["training"] = training


def _list_named_media(media: Any) -> list[tuple[str | None, Any]]:
    """Normalise one medium, a list of media or a dict of media to a list of `(name, medium)`."""
    if is_instance(media, "pandas", "Series"):
        return [(None, media.to_dict())]
    if is_instance(media, "pandas", "DataFrame"):
        return [(None, media)]
    if not isinstance(media, Mapping):
        return [(None, medium) for medium in to_list(media)]
    if media and all(isinstance(value, Mapping | str | os.PathLike) for value in media.values()):
        return list(media.items())
    return [(None, media)]


def _resolve_medium(service: Session, medium: Any, custom_media: Any) -> list[Json]:
    if isinstance(medium, Mapping) or is_instance(medium, "pandas", "Series"):
        return [{"medium": dict(medium)}]
    if isinstance(medium, str) and medium == _COMPLETE:
        return [{"name": _COMPLETE, "medium": _COMPLETE}]
    if isinstance(medium, str) and not _is_file(Path(medium).expanduser()):
        return (
            _read_conditions(service, custom_media, {"name": medium})
            if custom_media is not None
            else _resolve_catalogue_media(service, medium)
        )
    try:
        conditions = _read_conditions(service, medium, {})
    except AmbiguousFileError as error:
        if "name" not in error.choices:
            raise
        names = ", ".join(error.choices["name"])
        raise OptionError(
            f"{error.filename} defines several media. Pass it as `media`, and set `medium` to one of: {names}."
        ) from None
    if len(conditions) == 1 and not conditions[0].get("name") and isinstance(medium, str | os.PathLike):
        conditions[0]["name"] = Path(medium).name
    return conditions


def _is_file(path: Path) -> bool:
    """Return whether `path` exists and is not a directory. A pipe counts as a file."""
    return path.exists() and not path.is_dir()


def _resolve_catalogue_media(service: Session, names: str) -> list[Json]:
    """Validate the comma-separated medium `names` before training. The service maps their compounds per draft."""
    catalogue = service.catalogue()
    canonical_names = {medium["name"].casefold(): medium["name"] for medium in catalogue["media"]}
    requested_names = [name.strip().casefold() for name in names.split(",")]
    if not all(name in canonical_names for name in requested_names):
        choices = ", ".join([*canonical_names.values(), _COMPLETE])
        advice = "" if catalogue["installed"] else f" Named media come with the catalogue. {catalogue['install']}"
        raise OptionError(
            f"The medium {names!r} is neither a file nor one of these: {choices}.{advice}", code="unknown_medium"
        )
    return [{"name": canonical_names[name], "medium": canonical_names[name]} for name in requested_names]


def _read_conditions(service: Session, file: Any, fields: Json, custom_media: Any = None) -> list[Json]:
    response = service.post_file(
        "/fills/conditions", file, fields, extra_files={"media": custom_media}, omit_read_options=True
    )
    return list(response["conditions"])


def _add_secretions(condition: Mapping[str, Any], compounds: list[str]) -> Mapping[str, Any]:
    if not condition.get("grows", True):
        return condition
    return {**condition, "secretes": [*condition.get("secretes", ()), *compounds]}


def _read_weights(service: Session, weights: Any) -> Json:
    if isinstance(weights, Mapping) or is_instance(weights, "pandas", "Series"):
        return dict(weights)
    return dict(service.post_file("/fills/weights", weights, {}, omit_read_options=True)["weights"])

"""Resolution of command-line arguments: resource names, files with their read options, and candidate hyperedges."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, cast

import typer

from hyperfill.cli.errors import format_arguments, replace_names_with_flags
from hyperfill.cli.terminal import print_notice, print_text
from hyperfill.client.errors import AmbiguousFileError, HyperfillError
from hyperfill.client.inputs import InputFile
from hyperfill.client.lookup import find_resource
from hyperfill.client.options import ReadOptions
from hyperfill.client.resource import StoredResource
from hyperfill.client.responses import Json
from hyperfill.client.service import Service
from hyperfill.client.stored_resources import Hypergraph, Model
from hyperfill_shared.arrows import ARROW


def resolve_resource(service: Service, name: str, *, exact: bool = False) -> StoredResource:
    """Resolve `name` to a hypergraph, a model or a fill."""
    resource_type = "hypergraph, model or fill"
    return find_resource(name, resource_type, service.hypergraphs, service.models, service.fills, exact=exact)


def resolve_source(service: Service, name: str) -> Hypergraph | Model:
    """Resolve `name` to a prediction source: a hypergraph or a model."""
    return cast(Hypergraph | Model, find_resource(name, "hypergraph or model", service.hypergraphs, service.models))


def resolve_hypergraph(service: Service, name: str) -> Hypergraph:
    """Resolve `name` to a hypergraph. A model resolves to its hypergraph."""
    resource = resolve_source(service, name)
    return resource if isinstance(resource, Hypergraph) else resource.hypergraph


def resolve_model(service: Service, name: str) -> Model:
    """Resolve `name` to a model. A hypergraph resolves to its pinned model, or else its newest usable one."""
    resource = resolve_source(service, name)
    if isinstance(resource, Model):
        return resource
    if pinned_model := resource.default_model:
        return pinned_model
    for candidate_model in resource.models():
        if candidate_model.status not in ("failed", "cancelled"):
            return candidate_model
    raise HyperfillError(f"{resource.label} has no model. `hyperfill train {resource.id}` trains one.")


_MAX_PREVIEW_ROWS = 3
_MAX_MEMBERS_SHOWN = 6


def resolve_input(path: Path) -> Path | InputFile:
    """Resolve `path`, where `-` is standard input. Buffer a pipe, because the upload is repeated after a prompt."""
    if str(path) == "-":
        return InputFile("stdin", sys.stdin.buffer.read())
    return path if path.is_file() else InputFile(path.name, path.read_bytes())


def read_with_prompts[Result](read_file: Callable[..., Result], options: Mapping[str, Any]) -> Result:
    """Call `read_file(**options)`. On a terminal, prompt the user to resolve an AmbiguousFileError, and retry."""
    while True:
        try:
            return read_file(**options)
        except AmbiguousFileError as error:
            if not (error.readings and _can_prompt() and (choice := _prompt_for_reading(error))):
                raise
            options = {**options, **choice}


def _can_prompt() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def _prompt_for_reading(error: AmbiguousFileError) -> Json | None:
    print_text(f"{error.filename}: {replace_names_with_flags(error.detail)}", "bold", stderr=True)
    for number, reading in enumerate(error.readings, 1):
        print_notice(f"\n{number}. {reading['label']}: {format_arguments(reading['options'])}")
        for hyperedge in reading["preview"][:_MAX_PREVIEW_ROWS]:
            print_text(f"     {_format_preview(hyperedge)}", "dim", stderr=True)
    options_by_number = {str(number): reading["options"] for number, reading in enumerate(error.readings, 1)}
    while True:
        print(
            f"\nWhich is right? Type {', '.join(options_by_number)}, or nothing to stop: ",
            end="",
            file=sys.stderr,
            flush=True,
        )
        choice = sys.stdin.readline().strip()
        if not choice or choice in options_by_number:
            print_notice("")
            return options_by_number.get(choice)


def _format_preview(hyperedge: Json) -> str:
    """Format `hyperedge` with each member in brackets, because commas would hide an incorrect split."""
    nodes = hyperedge["nodes"]
    members = " ".join(f"[{node}]" for node in nodes[:_MAX_MEMBERS_SHOWN]) + (
        " …" if len(nodes) > _MAX_MEMBERS_SHOWN else ""
    )
    label = ", ".join(str(hyperedge[key]) for key in ("id", "time") if hyperedge.get(key) is not None)
    return f"{label}: {members}" if label else members


def read_candidates(
    service: Service, arguments: list[str] | None, file: Path | None, read_options: ReadOptions
) -> list[Any]:
    """Return the candidates in the API's formats: an equation, a list of nodes, or an object."""
    if arguments and file:
        raise typer.BadParameter("pass either arguments or a file, not both.", param_hint="--file")
    if arguments and arguments != ["-"]:
        return [_parse_argument(text, read_options.get("separator")) for text in arguments]
    if file is None and not arguments and sys.stdin.isatty():
        raise typer.BadParameter("pass the candidates as arguments, with --file, or on standard input.")
    return read_with_prompts(partial(service.read, resolve_input(file or Path("-"))), read_options)


def _parse_argument(text: str, separator: str | None) -> str | list[str]:
    """Parse an equation or a node list. Split on spaces only if `separator` is "space", as names can contain them."""
    if separator is None and (ARROW.search(text) or ">>" in text):
        return text
    separator = separator or (";" if ";" in text else ",")
    nodes = [text] if separator == "none" else text.split(None if separator == "space" else separator)
    return [node.strip() for node in nodes if node.strip()]


def get_candidate_nodes(candidate: Any) -> list[str]:
    if isinstance(candidate, str):
        raise typer.BadParameter(f"{candidate!r} is an equation. Pass a comma-separated list of nodes.")
    if isinstance(candidate, list):
        return candidate
    return list(candidate.get("nodes") or dict.fromkeys([*candidate["tail"], *candidate["head"]]))


def describe_candidate(candidate: Any) -> dict[str, str | None]:
    """Return the `id` and `candidate` columns that identify `candidate` in a result row."""
    if isinstance(candidate, str):
        return {"id": None, "candidate": candidate}
    fields = candidate if isinstance(candidate, dict) else {}
    if "tail" not in fields:
        return {"id": fields.get("id"), "candidate": "; ".join(get_candidate_nodes(candidate))}
    tail, head = (
        " + ".join(node if amount == 1 else f"{amount} {node}" for node, amount in fields[side].items())
        for side in ("tail", "head")
    )
    return {"id": fields.get("id"), "candidate": f"{tail} {'<=>' if fields.get('reversible') else '->'} {head}".strip()}

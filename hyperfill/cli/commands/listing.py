"""Commands that list, show, rename and delete resources, and that list the service's capabilities."""

from collections import defaultdict
from typing import Annotated

from hyperfill.cli import arguments, fill_reports, reports
from hyperfill.cli.options import DisplayFormatOption, UrlOption, make_argument, make_option
from hyperfill.cli.terminal import TableLayout, print_notice, print_text, resolve_display_format, write_results
from hyperfill.client.errors import HyperfillError
from hyperfill.client.resource import RenamableResource
from hyperfill.client.service import DEFAULT_URL, connect
from hyperfill.client.stored_resources import Hypergraph

_METHODS_LAYOUT = TableLayout(
    ["name", "title", "description", "targets", "needs_direction", "settings"],
    {"Method": ["name"], "What it is": ["title", "description"], "Targets": ["targets"]},
)
_MEDIA_LAYOUT = TableLayout(
    ["name", "description", "compounds"], {"Medium": ["name"], "What it is": ["description"], "Compounds": ["count"]}
)


def list_resources(
    hypergraph: Annotated[str | None, make_argument("HYPERGRAPH", "List the models, or fills, of this one.")] = None,
    models: Annotated[bool, make_option("List all models.", "--models")] = False,
    fills: Annotated[bool, make_option("List fills.", "--fills")] = False,
    display_format: DisplayFormatOption = None,
    url: UrlOption = DEFAULT_URL,
) -> None:
    """List hypergraphs, models or fills, newest first."""
    service = connect(url)
    hypergraphs = [arguments.resolve_hypergraph(service, hypergraph)] if hypergraph else service.hypergraphs()
    names = {resource.id: resource.label for resource in hypergraphs}
    pinned_ids = {resource.info["default_model"] for resource in hypergraphs}
    if fills:
        infos = [fill.info for fill in service.fills() if not hypergraph or fill.info["draft"] in names]
        write_results(
            display_format,
            infos,
            [info | {"draft_name": names.get(info["draft"])} for info in infos],
            fill_reports.FILLS_LAYOUT,
        )
    elif hypergraph or models:
        infos = [model.info for model in (hypergraphs[0] if hypergraph else service).models()]
        rows = [
            reports.build_model_row(info)
            | {"hypergraph_name": names.get(info["hypergraph"]), "pinned": info["id"] in pinned_ids}
            for info in infos
        ]
        write_results(display_format, infos, rows, reports.MODELS_LAYOUT)
    else:
        model_labels = defaultdict(list)
        for model in service.models() if resolve_display_format(display_format) == "table" else ():
            row = reports.build_model_row(model.info)
            label = f"{row['kind']} (pinned)" if model.id in pinned_ids else row["kind"]
            model_labels[row["hypergraph"]].append(label if model.status == "ready" else f"{label}: {row['state']}")
        rows = [resource.info | {"models": model_labels[resource.id]} for resource in hypergraphs]
        write_results(display_format, [resource.info for resource in hypergraphs], rows, reports.HYPERGRAPHS_LAYOUT)


def show_resource(
    name: Annotated[str, make_argument("NAME", "The name or id of a hypergraph, a model or a fill.")],
    display_format: DisplayFormatOption = None,
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Show how a file was read, how far to trust a model, or what a fill added."""
    resource = arguments.resolve_resource(connect(url), name).refresh()
    writers = {"hypergraph": reports.write_hypergraph, "model": reports.write_model, "fill": fill_reports.write_fill}
    writers[resource.kind](resolve_display_format(display_format, "json"), resource.info)


def rename_resource(
    name: Annotated[str, make_argument("NAME", "The name or id of a hypergraph or a model.")],
    new_name: Annotated[str, make_argument("NEW_NAME", "Up to 200 characters.")],
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Rename a hypergraph or a model."""
    resource: RenamableResource = arguments.resolve_source(connect(url), name)
    old_name = resource.label
    print_notice(f"Renamed {resource.kind} {old_name} to {resource.rename(new_name).label}.")


def delete_resources(
    names: Annotated[list[str], make_argument("NAME", "Whole names or ids of hypergraphs, models or fills.")],
    force: Annotated[bool, make_option("Even a pool or reference that a model in training needs.", "--force")] = False,
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Delete hypergraphs with their models, or models or fills alone.

    This also stops their jobs.
    """
    service = connect(url)
    targets = {
        resource.id: resource for resource in (arguments.resolve_resource(service, name, exact=True) for name in names)
    }
    for resource in sorted(targets.values(), key=lambda resource: ["fill", "model", "hypergraph"].index(resource.kind)):
        if isinstance(resource, Hypergraph):
            resource.delete(force=force)
        else:
            resource.delete()
        print_notice(f"Deleted {resource.kind} {resource.label}.")


def list_methods(display_format: DisplayFormatOption = None, url: UrlOption = DEFAULT_URL) -> None:
    """List the values of --method and --target."""
    response = connect(url).methods()
    write_results(display_format, response, response["methods"], _METHODS_LAYOUT)
    if resolve_display_format(display_format) == "table":
        print_text()
        for target in response["targets"]:
            print_text(f"--target {target['name']}: {target['question']}")


def show_catalogue(display_format: DisplayFormatOption = None, url: UrlOption = DEFAULT_URL) -> None:
    """List the media that --medium can name, and the catalogue's references."""
    response = connect(url).catalogue()
    if not response["installed"]:
        raise HyperfillError(response["install"])
    rows = [
        medium | {"compounds": list(medium["compounds"]), "count": len(medium["compounds"])}
        for medium in response["media"]
    ]
    write_results(display_format, response, rows, _MEDIA_LAYOUT)
    print_notice(f"References: {', '.join(response['references'])}.")
    print_notice(response["terms"])

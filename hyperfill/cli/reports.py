"""Format hypergraphs and models as text and table rows."""

from collections.abc import Iterator

from hyperfill.cli.options import DisplayFormat
from hyperfill.cli.terminal import TableLayout, print_text, resolve_display_format, write_results
from hyperfill.client.responses import Json
from hyperfill.client.stored_resources import format_headline
from hyperfill_shared.rows import Row

HYPERGRAPHS_LAYOUT = TableLayout(
    ["id", "name", "node_count", "hyperedge_count", "directed", "parent", "created_at"],
    {"Id": ["id"], "Name": ["name"], "Nodes": ["node_count"], "Hyperedges": ["hyperedge_count"], "Models": ["models"]},
)
MODELS_LAYOUT = TableLayout(
    [
        *("id", "hypergraph", "method", "target", "recipe", "pool", "status", "auc", "baseline_auc", "error"),
        *("created_at", "name", "split_id", "pinned"),
    ],
    {
        "Model": ["id", "name"],
        "Hypergraph": ["hypergraph_name"],
        "Method": ["kind"],
        "Status": ["state", "error"],
        "Pinned": ["pinned"],
        "AUC": ["auc"],
        "Baseline": ["baseline_auc"],
    },
)
_MAX_EXAMPLES = 3


def build_model_row(model: Json) -> Row:
    settings = model["settings"]
    evaluation = model["evaluation"] or {}
    auc = evaluation.get("auc") or {}
    traits = {
        "paper": settings["recipe"] == "paper",
        settings["target"]: settings["target"] != "hyperedges",
        "pool": model["pool"],
        "references": model.get("references"),
        "suggest-only": settings.get("suggest_only"),
    }
    return {
        **model,
        **settings,
        "auc": auc.get("value"),
        "baseline_auc": auc.get("baseline"),
        "split_id": evaluation.get("split_id"),
        "kind": ", ".join([settings["method"], *(trait for trait, is_set in traits.items() if is_set)]),
        "state": f"running {model['progress']:.0%}" if model["status"] == "running" else model["status"],
    }


def write_hypergraph(display_format: DisplayFormat | None, hypergraph: Json) -> None:
    if (display_format := resolve_display_format(display_format, "json")) == "table":
        print_hypergraph(hypergraph)
    else:
        write_results(display_format, hypergraph, [hypergraph], HYPERGRAPHS_LAYOUT)


def write_model(display_format: DisplayFormat | None, model: Json) -> None:
    if (display_format := resolve_display_format(display_format, "json")) == "table":
        print_model(model)
    else:
        write_results(display_format, model, [build_model_row(model)], MODELS_LAYOUT)


def print_hypergraph(hypergraph: Json) -> None:
    report = hypergraph["report"]
    print_text(
        format_headline(hypergraph) + (f", id {hypergraph['id']}" if "id" in hypergraph else ", not stored"), "bold"
    )
    read_details = [report["format"], *(f"sheet {sheet}" for sheet in report["sheets"])]
    read_details += [report["encoding"]] if report.get("encoding") not in (None, "utf-8") else []
    read_details += [f"{role} from {column}" for role, column in report["columns"].items()]
    print_text(
        f"Read as {', '.join(read_details)}. A model has {report['example_count']:,} distinct examples to learn from."
    )
    if report.get("structure_count") is not None:
        print_text(f"{report['structure_count']:,} nodes have a structure, and {report['energy_count']:,} an energy.")
    for line in report["sample"][:_MAX_EXAMPLES]:
        print_text(f"  {_truncate_text(line)}", "dim")
    for section, heading in ("left_out", "Left out of training"), ("merged", "Merged"), ("notes", "Note"):
        for listing in report[section]:
            print_text(f"{heading} ({listing['total']:,}): {listing['message']}")
            print_text(f"  {_truncate_text(' | '.join(listing['items']))}", "dim")
    if hypergraph["untrainable"]:
        print_text(hypergraph["untrainable"], "yellow")


def print_model(model: Json, stderr: bool = False) -> None:
    row = build_model_row(model)
    print_text(f"Model {model.get('name') or model['id']} ({row['kind']}): {row['state']}", "bold", stderr=stderr)
    print_training_reports(model, stderr)


def print_training_reports(model: Json, stderr: bool) -> None:
    for sentence in _describe_model(model):
        print_text(sentence, stderr=stderr)


def _describe_model(model: Json) -> Iterator[str]:
    if model["error"]:
        yield model["error"]
    if pool := model["pool_report"]:
        yield f"Candidates: {pool['candidates']:,}. {pool['summary'] or ''}".strip()
    if references := model.get("reference_report"):
        yield references["summary"]
    if model["evaluation"]:
        yield model["evaluation"]["summary"]
    elif model["status"] == "ready" and not model["settings"]["evaluate"]:
        yield "The model was not evaluated. --evaluate measures it on held-out hyperedges."


def _truncate_text(text: str) -> str:
    return text if len(text) <= 76 else f"{text[:75]}…"

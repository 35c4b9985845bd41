"""The `demo` command, which uses the E. coli and Salmonella models from the cobra package."""

import json
import random
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from hyperfill.cli import fill_reports, reports, tables
from hyperfill.cli.options import PortOption, make_option
from hyperfill.cli.terminal import TableLayout, print_text, write_table
from hyperfill.client.errors import HyperfillError
from hyperfill.client.local_server import LocalService, ServiceProcess
from hyperfill.client.responses import Json
from hyperfill.client.service import Service
from hyperfill.client.stored_resources import Hypergraph, Model, format_headline

_REACTIONS = {
    "ATP + glucose -> ADP + glucose 6-phosphate": "real, in the model",
    "ATP + pyruvate + bicarbonate -> ADP + Pi + oxaloacetate": "real, not in the model",
    "histidine -> histamine + CO2": "real, with a new compound",
    "ADP + Pi -> ATP + H2O": "uphill",
    "leucine <=> isoleucine": "balanced nonsense",
}
_DIRECTION_QUERIES = [
    "2 H2O + O2 -> 2 H2O2",
    "CO2 + NADH -> formate + NAD+",
    ["citrulline", "NH4+", "arginine", "water"],
]
_HELD_OUT_FRACTION = 0.1
_MAX_ADDITIONS_SHOWN = 8
_SCORES_LAYOUT = TableLayout(
    [],
    {
        "Score": ["score"],
        "Reaction": ["candidate", "interpretation"],
        tables.ENERGY_HEADING: ["energy"],
        "In truth": ["kind"],
    },
)
_ADDED_LAYOUT = TableLayout(
    [], {"Score": ["score"], "Id": ["id"], "Added": ["equation", "why"], "Was removed": ["was_removed"]}
)


def run_demo(
    port: PortOption = 8000,
    stay: Annotated[bool, make_option("Leave the service up afterwards, until Ctrl-C.")] = True,
) -> None:
    """Start the service, and show an upload, /score, /direction and a fill on E. coli's metabolic model."""
    if not (cobra := find_spec("cobra")) or not cobra.origin:
        raise HyperfillError("The demo uses models from the cobra package. Install it with `pip install cobra`.")
    data_directory = Path(cobra.origin).with_name("data")
    with LocalService(ServiceProcess({}, 1, temporary=False, port=port)) as service:
        _print_heading("1. POST /hypergraphs: upload E. coli's model, iJO1366, and train the default model on it")
        hypergraph = service.upload(data_directory / "iJO1366.xml.gz", name="iJO1366")
        report = hypergraph.info["report"]
        print_text(
            f"{format_headline(hypergraph.info)}. {report['structure_count']:,} nodes have a molecular structure, and "
            f"{report['energy_count']:,} a Gibbs energy."
        )
        model = hypergraph.train()
        reports.print_model(model.info)
        _show_predictions(model)
        _print_heading(
            "4. POST /fills: remove some reactions, and fill the gaps from Salmonella's until it grows again"
        )
        _show_fill(service, hypergraph, service.upload(data_directory / "salmonella.xml.gz", name="Salmonella"))
        if stay:
            _print_heading(
                f"The service is up, until Ctrl-C. Its page is {service.url}, and its API is at {service.url}/docs"
            )
            with suppress(KeyboardInterrupt):
                if service.process.wait():
                    raise service.process.build_failure_error()


def hold_out_reactions(model: Json, pool: Json) -> tuple[Json, set[frozenset[str]]]:
    """Remove a random fraction of the reactions that `model` shares with `pool`.

    Return the reduced COBRA document and the node sets of the removed reactions.
    """
    pool_sets = {frozenset(reaction["metabolites"]) for reaction in pool["reactions"]}
    node_sets = dict.fromkeys(frozenset(reaction["metabolites"]) for reaction in model["reactions"])
    recoverable = [nodes for nodes in node_sets if len(nodes) > 1 and nodes in pool_sets]
    held_out = set(random.Random(0).sample(recoverable, round(_HELD_OUT_FRACTION * len(recoverable))))
    kept = [reaction for reaction in model["reactions"] if frozenset(reaction["metabolites"]) not in held_out]
    used_nodes = {node for reaction in kept for node in reaction["metabolites"]}
    # Drop orphaned metabolites, which would leak the held-out reactions.
    metabolites = [metabolite for metabolite in model["metabolites"] if metabolite["id"] in used_nodes]
    return model | {"reactions": kept, "metabolites": metabolites}, held_out


def _export_cobra_json(hypergraph: Hypergraph) -> Json:
    return hypergraph.service.http.get(f"{hypergraph.path}/export", format="cobra")


def _print_heading(text: str) -> None:
    print_text(f"\n{text}", "bold cyan")


def _show_predictions(model: Model) -> None:
    _print_heading("2. POST /score: which of these reactions are real?")
    rows = tables.build_candidate_rows(model.score(list(_REACTIONS)).answer, list(_REACTIONS))
    write_table([row | {"kind": kind} for row, kind in zip(rows, _REACTIONS.values(), strict=True)], _SCORES_LAYOUT)
    _print_heading("3. POST /direction: which way do they run? Two are typed backwards, and one as a set of compounds")
    tables.write_directions("table", model.direction(_DIRECTION_QUERIES).answer, _DIRECTION_QUERIES)


def _show_fill(service: Service, intact: Hypergraph, pool: Hypergraph) -> None:
    document, held_out = hold_out_reactions(_export_cobra_json(intact), _export_cobra_json(pool))
    draft = service.upload(json.dumps(document).encode(), name="iJO1366 with gaps")
    print_text(f"Removed a random tenth of the reactions that Salmonella has too: {len(held_out)}.")
    fill = draft.fill(pool=pool).info
    added = [addition | {"was_removed": frozenset(addition["nodes"]) in held_out} for addition in fill["added"]]
    write_table(added[:_MAX_ADDITIONS_SHOWN], _ADDED_LAYOUT)
    fill_reports.print_growth(fill["conditions"], stderr=False)
    print_text()
    for reason, description in ("growth", "because growth needs them"), ("rank", "because they are likely"):
        matching = [addition for addition in added if addition["reason"] == reason]
        hit_count = sum(addition["was_removed"] for addition in matching)
        if matching:
            print_text(
                f"{len(matching)} reactions were added {description}, and {hit_count} of them had been removed.", "bold"
            )
    print_text("None of them makes energy or mass from nothing. That is no proof that the organism has them.")

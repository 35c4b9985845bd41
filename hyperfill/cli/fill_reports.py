"""Format fills and safety check results as text and table rows."""

from collections.abc import Sequence

from hyperfill.cli import tables
from hyperfill.cli.options import DisplayFormat
from hyperfill.cli.terminal import TableLayout, print_text, resolve_display_format, write_results, write_table
from hyperfill.client.responses import Json
from hyperfill_shared.rows import ADDITION_COLUMNS, Row, build_addition_row

_DETAIL_COLUMNS = ["instead", "warnings", "evidence"]
FILLS_LAYOUT = TableLayout(
    ["id", "draft", "model", "hypergraph", "status", "summary", "error", "created_at"],
    {"Id": ["id"], "Draft": ["draft_name"], "Status": ["status"], "Result": ["summary", "error"]},
)
ADDED_LAYOUT = TableLayout(
    ADDITION_COLUMNS,
    {"Score": ["shown_score"], "Id": ["id"], "Added for growth": ["equation", "name", "why", *_DETAIL_COLUMNS]},
)
GROWTH_LAYOUT = TableLayout(
    ["name", "grows", "before", "after", "met", "why", "blocked_precursors", "missing_nutrients", "unknown_compounds"],
    {
        "Growth on": ["name"],
        "Before": ["shown_before"],
        "After": ["shown_after"],
        "Outcome": ["outcome", "why"],
    },
)
_LIKELY_LAYOUT = TableLayout(
    [], {"Score": ["score"], "Id": ["id"], "Added as likely": ["equation", "name", *_DETAIL_COLUMNS]}
)
_SKIPPED_LAYOUT = TableLayout([], {"Score": ["score"], "Id": ["id"], "Passed over": ["equation", "why"]})
_REJECTED_LAYOUT = TableLayout([], {"Id": ["id"], "Fails the checks": ["equation", "why"]})
_LEADS_LAYOUT = TableLayout([], {"Score": ["score"], "Id": ["id"], "Lead, neither checked nor added": ["equation"]})
_CYCLE_LAYOUT = TableLayout([], {"Flux": ["flux"], "Id": ["id"], "Reaction": ["equation"], "Added": ["added"]})
_MAX_CONDITIONS_SHOWN = 20
_MAX_OTHERS_SHOWN = 10


def write_fill(display_format: DisplayFormat | None, fill: Json) -> None:
    """Write a fill. CSV lists the additions. For CSV and JSON, the other tables go to standard error."""
    display_format = resolve_display_format(display_format)
    if fill["status"] != "ready":
        write_results(display_format, fill, [fill], FILLS_LAYOUT)
        return
    stderr = display_format != "table"
    if stderr:
        write_additions(display_format, fill)
    else:
        rows = [_build_addition_row(addition) for addition in fill["added"]]
        _print_section([row for row in rows if row["reason"] != "rank"], ADDED_LAYOUT, stderr)
        _print_section([row for row in rows if row["reason"] == "rank"], _LIKELY_LAYOUT, stderr)
    _print_section(fill["passed_over"], _SKIPPED_LAYOUT, stderr, _MAX_OTHERS_SHOWN)
    _print_section(fill["leads"], _LEADS_LAYOUT, stderr, _MAX_OTHERS_SHOWN)
    print_growth(fill["conditions"], stderr)
    _print_footer(fill, stderr)


def write_additions(display_format: DisplayFormat, fill: Json) -> None:
    """Write the whole fill as JSON, or only its additions in another format."""
    rows = [_build_addition_row(addition) for addition in fill["added"]]
    write_results(display_format, fill, rows, tables.add_evidence_column(ADDED_LAYOUT, rows))


def print_verdict(verdict: Json, stderr: bool) -> None:
    for rejection in verdict["refused"]:
        _print_section([rejection], _REJECTED_LAYOUT, stderr)
        if rejection.get("cycle"):
            _print_section(rejection["cycle"]["steps"], _CYCLE_LAYOUT, stderr)
    if verdict["growth_before"] is not None and verdict["growth_after"] is not None:
        print_text(
            f"Growth: {format_growth_rate(verdict['growth_before'])} before, "
            f"{format_growth_rate(verdict['growth_after'])} after.",
            stderr=stderr,
        )
    for addition in verdict["added"]:
        for warning in addition["warnings"]:
            print_text(f"{addition['id']}: {warning}", "yellow", stderr=stderr)
    _print_footer(verdict, stderr)


def print_growth(outcomes: Sequence[Json], stderr: bool) -> None:
    """Print the growth table. Above `_MAX_CONDITIONS_SHOWN` conditions, show only the unmet and changed ones."""
    shown = outcomes
    if len(outcomes) > _MAX_CONDITIONS_SHOWN:
        shown = [
            result
            for result in outcomes
            if not result["met"] or format_growth_rate(result["before"]) != format_growth_rate(result["after"])
        ]
    _print_section([_build_growth_row(outcome) for outcome in shown], GROWTH_LAYOUT, stderr)
    if len(shown) < len(outcomes):
        print_text(f"{len(outcomes) - len(shown):,} more conditions are met, and unchanged.", "dim", stderr=stderr)


def format_growth_rate(flux: float) -> str:
    """Format `flux` to three significant digits, because growth rates span orders of magnitude."""
    return f"{flux:.3g}"


def _build_addition_row(addition: Json) -> Row:
    row = build_addition_row(addition) | tables.build_evidence_column(addition)
    alternatives = ", ".join(row["alternatives"])
    return row | {
        "shown_score": None if addition["reason"] == "exchange" else addition["score"],
        "instead": alternatives and f"Could stand in: {alternatives}",
    }


def _build_growth_row(outcome: Json) -> Row:
    labels = {True: ("grows", "DOES NOT GROW"), False: ("no growth, as observed", "GROWS, but should not")}
    met_label, unmet_label = labels[outcome["grows"]]
    if outcome["grows"] and outcome["after"] > 0:
        unmet_label = "NOT MET"
    return outcome | {
        "shown_before": format_growth_rate(outcome["before"]),
        "shown_after": format_growth_rate(outcome["after"]),
        "outcome": met_label if outcome["met"] else unmet_label,
    }


def _print_footer(report: Json, stderr: bool) -> None:
    print_text(stderr=stderr)
    for note in report["notes"]:
        print_text(note, stderr=stderr)
    print_text(report["summary"], "bold", stderr=stderr)


def _print_section(rows: Sequence[Row], layout: TableLayout, stderr: bool, limit: int | None = None) -> None:
    if not rows:
        return
    print_text(stderr=stderr)
    write_table(rows[:limit], layout, stderr=stderr)
    if limit is not None and len(rows) > limit:
        print_text(f"And {len(rows) - limit:,} more, which --format json lists.", "dim", stderr=stderr)

"""Format prediction responses as table rows."""

from collections.abc import Sequence
from typing import Any

from hyperfill.cli.arguments import describe_candidate
from hyperfill.cli.options import DisplayFormat
from hyperfill.cli.terminal import TableLayout, print_notice, resolve_display_format, write_results
from hyperfill.client.responses import Completions, Json
from hyperfill_shared.rows import (
    COMPLETION_COLUMNS,
    ENERGY_COLUMNS,
    SUGGESTION_COLUMNS,
    Row,
    build_suggestion_row,
    flatten_energy,
    format_dead_ends,
)

_MAX_NOTES = 10
_MAX_PATHWAY_IDS = 5
ENERGY_HEADING = "ΔG, kJ/mol"
_SCORES_LAYOUT = TableLayout(
    ["id", "candidate", "score", "known", "unknown_nodes", "remarks", "resolved_equation", *ENERGY_COLUMNS],
    {
        "Id": ["id"],
        "Score": ["score"],
        "Candidate": ["candidate", "interpretation", "evidence"],
        ENERGY_HEADING: ["energy"],
        "Stored": ["known"],
        "Unknown nodes": ["unknown_nodes"],
        "Remarks": ["remarks"],
    },
)
_DIRECTIONS_LAYOUT = TableLayout(
    [
        *("id", "candidate", "tail", "head", "probability", "reversible", "unknown_nodes", "equation", "remarks"),
        *("resolved_equation", "known", "predicted_probability", *ENERGY_COLUMNS),
    ],
    {
        "Id": ["id"],
        "Reaction": ["equation", "interpretation", "evidence"],
        "Probability": ["probability"],
        "Reversible": ["reversible"],
        ENERGY_HEADING: ["energy"],
        "Unknown nodes": ["unknown_nodes"],
        "Remarks": ["remarks"],
    },
)
_COMPLETIONS_LAYOUT = TableLayout(
    COMPLETION_COLUMNS,
    {
        "Given": ["new_query"],
        "#": ["rank"],
        "Score": ["score"],
        "Node": ["node", "evidence"],
        "Name": ["name"],
        "Met before": ["known"],
    },
)
_SUGGESTIONS_LAYOUT = TableLayout(
    SUGGESTION_COLUMNS,
    {
        "#": ["rank"],
        "Score": ["score"],
        "Id": ["id"],
        "Hyperedge": ["equation", "name", "effects", "evidence"],
        ENERGY_HEADING: ["energy"],
        "References": ["references"],
        "Met before": ["known"],
    },
)


def write_scores(display_format: DisplayFormat | None, response: Json, candidates: Sequence[Any]) -> None:
    _write_predictions(display_format, response, build_candidate_rows(response, candidates), _SCORES_LAYOUT)


def write_directions(display_format: DisplayFormat | None, response: Json, reactions: Sequence[Any]) -> None:
    _write_predictions(display_format, response, build_candidate_rows(response, reactions), _DIRECTIONS_LAYOUT)


def build_candidate_rows(response: Json, candidates: Sequence[Any]) -> list[Row]:
    rows = [
        _build_result_row(result) | describe_candidate(candidate)
        for candidate, result in zip(candidates, response["results"], strict=True)
    ]
    return [
        row | {"interpretation": _format_interpretation(row, row.get("equation", row["candidate"]))} for row in rows
    ]


def write_completions(display_format: DisplayFormat | None, results: Completions) -> None:
    rows = [
        _build_result_row(row) | {"new_query": "; ".join(row["query"]) if row["rank"] == 1 else None}
        for row in results.rows()
    ]
    _write_predictions(display_format, results.answer, rows, _COMPLETIONS_LAYOUT)
    messages = []
    for query, ranking, query_info in zip(results.queries, results, results.answer["queries"], strict=True):
        notes = [] if ranking else ["no proposals"]
        if query_info["unknown_nodes"]:
            notes.append(f"unknown nodes: {', '.join(query_info['unknown_nodes'])}")
        if query_info["known"]:
            notes.append("this set is stored already")
        if notes := notes + _list_notes(query_info):
            messages.append(f"{'; '.join(query)}: {'. '.join(notes)}.")
    for text in messages[:_MAX_NOTES]:
        print_notice(text)
    if len(messages) > _MAX_NOTES:
        print_notice(f"--format json has remarks on {len(messages) - _MAX_NOTES:,} more sets.")


def write_suggestions(display_format: DisplayFormat | None, response: Json) -> None:
    rows = [
        build_suggestion_row(result)
        | build_evidence_column(result)
        | {"effects": _format_effects(result), "energy": _format_energy(result)}
        for result in response["results"]
    ]
    _write_predictions(display_format, response, rows, _SUGGESTIONS_LAYOUT)


def build_evidence_column(result: Json) -> Row:
    """Return the `evidence` column as text. Omit dead ends if `result` has a separate field for them."""
    if "evidence" not in result:
        return {}
    return {"evidence": _format_evidence(result["evidence"] | ({"dead_ends": []} if "dead_ends" in result else {}))}


def _format_effects(result: Json) -> str:
    closed_dead_ends = ", ".join(dict.fromkeys(end["node"] for end in result["dead_ends"]))
    pathway = result["pathway"]
    pathway_ids = [id for id in pathway["suggestions"] if id != result["id"]] if pathway else []
    pathway_text = ", ".join(pathway_ids[:_MAX_PATHWAY_IDS]) + (", …" if len(pathway_ids) > _MAX_PATHWAY_IDS else "")
    effects = {"closes dead ends": closed_dead_ends, "new": ", ".join(result["new_nodes"]), "goes with": pathway_text}
    return "; ".join(f"{effect}: {nodes}" for effect, nodes in effects.items() if nodes)


def add_evidence_column(layout: TableLayout, rows: Sequence[Row]) -> TableLayout:
    return layout._replace(columns=[*layout.columns, "evidence"]) if any("evidence" in row for row in rows) else layout


def _write_predictions(
    display_format: DisplayFormat | None, response: Json, rows: list[Row], layout: TableLayout
) -> None:
    write_results(display_format, response, rows, add_evidence_column(layout, rows))
    if resolve_display_format(display_format) == "table" and rows and (meaning := response.get("meaning")):
        calibration_note = "" if meaning["calibrated"] else " The scores only rank: they are not probabilities."
        print_notice(f"{meaning['question']}{calibration_note}")


def _build_result_row(result: Json) -> Row:
    columns = {"remarks": _list_notes(result), "energy": _format_energy(result)}
    return flatten_energy(result) | build_evidence_column(result) | columns


def _format_energy(result: Json) -> str | None:
    energy = result.get("delta_g")
    return energy and f"{energy['value']:+.1f} ± {energy['uncertainty']:.1f}"


def _format_interpretation(result: Json, typed: str | None) -> str | None:
    """Return `resolved_equation` if its terms differ from those of the `typed` text."""
    resolved = result.get("resolved_equation")
    return f"as {resolved}" if resolved and sorted(resolved.split()) != sorted((typed or "").split()) else None


def _list_notes(result: Json) -> list[str]:
    notes = [f"{name} may be {' or '.join(ids)}" for name, ids in (result.get("choices") or {}).items()]
    if result.get("known") and result.get("predicted_probability") is not None:
        notes.append(f"stored; predicted {result['predicted_probability']:.2f}")
    return notes + [f"{node} is in no hyperedge" for node in result.get("isolated_nodes") or ()]


def _format_evidence(evidence: Json) -> list[str]:
    lines = [
        f"like {neighbour['id']}: {neighbour['equation'] or ', '.join(neighbour['nodes'])}"
        for neighbour in evidence.get("closest", ())[:2]
    ]
    if similar := evidence.get("similar_transformation"):
        source = similar["id"] or "a measured reaction"
        lines.append(f"most similar change ({similar['similarity']:.2f}), {source}: {similar['equation']}")
    if references := evidence.get("references"):
        names = ", ".join(references["names"][:3])
        lines.append(f"in {references['count']} of {references['of']} references" + (names and f", such as {names}"))
    if balance := evidence.get("balance"):
        imbalance = ", ".join(f"{element} {amount:+g}" for element, amount in balance["difference"].items())
        lines.append(f"balance: {balance['status']}" + (f" ({imbalance})" if imbalance else ""))
    if ends := format_dead_ends(evidence):
        lines.append(f"dead ends: {', '.join(ends)}")
    if weakest := evidence.get("weakest_member"):
        lines.append(f"fits least: {weakest['node']}")
    if effects := sorted(evidence.get("contributions", ()), key=lambda contribution: -abs(contribution["effect"])):
        lines.append(
            "effects: "
            + ", ".join(f"{contribution['kind']} {contribution['effect']:+.1f}" for contribution in effects[:3])
        )
    return lines

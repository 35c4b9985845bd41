"""Convert responses to table rows, for both the command line and the service's `?format=csv`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hyperfill_shared.safe_csv import write_csv

Row = dict[str, Any]
_HYPEREDGE_COLUMNS = (
    *("rank", "id", "name", "score", "equation", "named_equation", "direction_probability", "reversible"),
    *("dead_ends", "new_nodes", "subsystem", "pathway", "references"),
)
ENERGY_COLUMNS = ("delta_g", "delta_g_uncertainty")
SUGGESTION_COLUMNS = (*_HYPEREDGE_COLUMNS, "known", *ENERGY_COLUMNS)
ADDITION_COLUMNS = (
    *_HYPEREDGE_COLUMNS,
    *("lower_bound", "upper_bound", "reason", "why", "needed_for", "blocked_without", "alternatives", "warnings"),
    *ENERGY_COLUMNS,
)
COMPLETION_COLUMNS = ("query", "rank", "node", "name", "score", "known")


def build_suggestion_row(suggestion: Mapping[str, Any]) -> Row:
    """Flatten `suggestion`. Its pathway is represented by the id of the pathway's best suggestion."""
    pathway = suggestion["pathway"]
    return flatten_energy(suggestion) | {
        "dead_ends": format_dead_ends(suggestion),
        "pathway": pathway and pathway["id"],
    }


def flatten_energy(result: Mapping[str, Any]) -> Row:
    """Return `result` with its `delta_g` as two numeric columns, if it has that field."""
    if "delta_g" not in result:
        return dict(result)
    energy = result["delta_g"] or {}
    return {**result, "delta_g": energy.get("value"), "delta_g_uncertainty": energy.get("uncertainty")}


def build_addition_row(addition: Mapping[str, Any]) -> Row:
    return build_suggestion_row(addition) | {
        "alternatives": [alternative["id"] for alternative in addition["alternatives"]]
    }


def build_completion_rows(
    queries: Sequence[Sequence[str]], results: Sequence[Sequence[Mapping[str, Any]]]
) -> list[Row]:
    return [
        {"query": query, "rank": rank, **completion}
        for query, ranking in zip(queries, results, strict=True)
        for rank, completion in enumerate(ranking, 1)
    ]


def format_dead_ends(result: Mapping[str, Any]) -> list[str]:
    return [f"{dead_end['node']} (no {dead_end['lacks']})" for dead_end in result.get("dead_ends", ())]


def to_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    return write_csv(columns, ([_format_cell(row.get(column)) for column in columns] for row in rows))


def _format_cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return "; ".join(value) if isinstance(value, list) else value

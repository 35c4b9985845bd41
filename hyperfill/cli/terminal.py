"""Write results to standard output as a table, CSV or JSON. Progress and notices go to standard error."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hyperfill.cli.options import DisplayFormat
from hyperfill.client.progress import replace_control_characters
from hyperfill_shared.rows import Row, to_csv

_UNESCAPED_CONTROL = re.compile(r"[\x7f-\x9f]")  # json.dumps escapes the other control characters
_MAX_UNWRAPPED_WIDTH = 24


class TableLayout(NamedTuple):
    columns: Sequence[str]
    """The CSV columns."""
    display_columns: Mapping[str, Sequence[str]]
    """For a terminal: maps each heading to the row keys whose values are stacked in its cells."""


def print_text(text: str = "", style: str = "", *, stderr: bool = False) -> None:
    console = Console(stderr=stderr)
    console.print(Text(replace_control_characters(text), style), soft_wrap=not console.is_terminal)


def print_notice(text: str) -> None:
    """Print `text` to standard error."""
    print_text(text, stderr=True)


def resolve_display_format(display_format: DisplayFormat | None, pipe_default: DisplayFormat = "csv") -> DisplayFormat:
    """Return `display_format` if it is set. Otherwise return "table" on a terminal, and `pipe_default` elsewhere."""
    return display_format or ("table" if sys.stdout.isatty() else pipe_default)


def write_results(
    display_format: DisplayFormat | None, response: object, rows: Sequence[Row], layout: TableLayout
) -> None:
    """Write the full `response` as JSON, or `rows` as CSV or a table."""
    match resolve_display_format(display_format):
        case "json":
            text = json.dumps(response, ensure_ascii=False, indent=2 if sys.stdout.isatty() else None)
            write_bytes(_UNESCAPED_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode() + b"\n")
        case "csv":
            write_bytes(encode_csv(rows, layout))
        case "table":
            write_table(rows, layout)


def encode_csv(rows: Sequence[Row], layout: TableLayout) -> bytes:
    return to_csv(layout.columns, rows).replace("\r\n", "\n").encode(errors="replace")


def write_bytes(content: bytes) -> None:
    """Write `content` to standard output. Replace control characters if it is a terminal."""
    if sys.stdout.isatty():
        content = replace_control_characters(content.decode(errors="replace").replace("\r\n", "\n")).encode()
    sys.stdout.flush()
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()


def write_table(rows: Sequence[Row], layout: TableLayout, *, stderr: bool = False) -> None:
    if not rows:
        print_notice("Nothing to show.")
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    columns = []
    for heading, keys in layout.display_columns.items():
        cells = [_build_cell([row.get(key) for key in keys]) for row in rows]
        if any(cells):
            is_numeric = any(type(row.get(keys[0])) in (int, float) for row in rows)
            is_short = max(map(len, cells)) <= _MAX_UNWRAPPED_WIDTH
            table.add_column(heading, justify="right" if is_numeric else "left", overflow="fold", no_wrap=is_short)
            columns.append(cells)
    for line in zip(*columns, strict=True):
        table.add_row(*line)
    Console(stderr=stderr).print(table)


def _build_cell(values: Sequence[Any]) -> Text:
    texts = (
        Text(replace_control_characters(_format_value(value)), "dim" if index else "")
        for index, value in enumerate(values)
    )
    return Text("\n").join(text for text in texts if text)


def _format_value(value: Any) -> str:
    match value:
        case None | False:
            return ""
        case True:
            return "yes"
        case float():
            return f"{value:.3f}"
        case int():
            return f"{value:,}"
        case list():
            return "\n".join(value)
    return str(value)

"""CSV output with protection against formula injection. The service uses it too."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

# Matches a prefix that a spreadsheet treats as a formula, or hyperfill's reader as a comment. `#17` is exempt: it
# denotes a hyperedge without an id.
_UNSAFE_PREFIX = r"'*(?:\s*[=+\-@]|[\t\r]|#(?![0-9]+$))"
_NEEDS_ESCAPE, _ESCAPED = re.compile(_UNSAFE_PREFIX), re.compile(f"'{_UNSAFE_PREFIX}")


def write_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Return CSV text. Prefix cells that could start a formula with an apostrophe, which `unescape_cell` removes."""
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(map(_escape_cell, header))
    writer.writerows(map(_escape_cell, row) for row in rows)
    return output.getvalue()


def _escape_cell(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _NEEDS_ESCAPE.match(cell) else cell


def unescape_cell(cell: str) -> str:
    return cell[1:] if _ESCAPED.match(cell) else cell

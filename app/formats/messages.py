"""Helpers that format user values and file names in error messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from models.core.errors import InvalidInputError


def quote_value(value: object) -> str:
    """Return `repr(value)`, truncated to 80 characters."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def quote_values(values: Sequence[object]) -> str:
    """Return the first 30 `values`, quoted and comma-separated."""
    return ", ".join(map(quote_value, values[:30])) + (", ..." if len(values) > 30 else "")


@contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    """Prepend `prefix`, such as "The node table", to each `InvalidInputError`, since a request may have two files."""
    try:
        yield
    except InvalidInputError as error:
        error.args = (f"{prefix}: {error}",)
        raise

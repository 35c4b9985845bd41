"""A hypergraph that is ready to insert. It has its own module so that reader processes need not import SQLAlchemy."""

from typing import Any, NamedTuple

MAX_NAME_LENGTH = 200


class NewHypergraph(NamedTuple):
    columns: dict[str, Any]  # columns of the `hypergraphs` table
    content: bytes
    source: bytes | None

    def with_name(self, *candidate_names: str | None) -> NewHypergraph:
        """Return a copy named after the first non-empty entry of `candidate_names`, truncated to `MAX_NAME_LENGTH`."""
        name = next((name[:MAX_NAME_LENGTH] for name in candidate_names if name), None)
        return self._replace(columns=self.columns | {"name": name})

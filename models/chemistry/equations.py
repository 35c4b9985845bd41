"""The text of equations: node labels, and the formatting of hyperedges."""

from collections.abc import Sequence

from models.core.hyperedges import Hyperedges


class Smiles(str):
    """A node id that was written as a molecule of a reaction SMILES, in canonical form.

    The type is what distinguishes methanol's SMILES `CO` from the name `CO`.
    """

    __slots__ = ()


def format_equation(edges: Hyperedges, row: int, labels: Sequence[str], reversible: bool | None = None) -> str:
    """Format one row of `edges`: `2 h2o2 -> 2 h2o + o2` for a reaction, `a, b, c` for an undirected set."""
    span = edges.get_entry_slice(row)
    entries = zip(edges.nodes[span].tolist(), edges.coefficients[span].tolist(), strict=True)
    terms = [(labels[node], amount) for node, amount in entries]
    return format_terms(terms, bool(edges.reversible[row]) if reversible is None else reversible)


def format_terms(terms: Sequence[tuple[str, float]], reversible: bool) -> str:
    """Format pairs of a label and a coefficient, which is negative in the tail and zero in an undirected set."""
    tail = [label if amount == -1 else f"{-amount:.15g} {label}" for label, amount in terms if amount < 0]
    head = [label if amount == 1 else f"{amount:.15g} {label}" for label, amount in terms if amount > 0]
    if not tail and not head:
        return ", ".join(label for label, _ in terms)
    return f"{' + '.join(tail)} {'<=>' if reversible else '->'} {' + '.join(head)}".strip()

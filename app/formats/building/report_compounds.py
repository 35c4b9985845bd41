"""Counts the nodes that have a molecular structure and a Gibbs energy, for the import report."""

import re
from functools import cache
from typing import NamedTuple

from models.chemistry.compound_table import load_compound_table
from models.learning.dataset import Dataset

_ATOM = re.compile(r"\[[0-9]*([A-Za-z][a-z]?)[^\]]*\]|(Cl|Br|[A-Za-z])")
_MIN_PREFILTERED_NODES = 1000  # below this, building the prefilter takes longer than it saves


class CompoundCounts(NamedTuple):
    structure_count: int
    energy_count: int
    unusable_ids: list[str]  # nodes whose stated SMILES gave no structure


def count_compounds(dataset: Dataset) -> CompoundCounts:
    """Count the hypergraph's own nodes. `dataset` must be chemical.

    An InChIKey takes longer to compute than a reaction SMILES takes to read. So in a large upload, a node whose id is
    its SMILES is looked up only if some compound with an energy has the same atoms.
    """
    nodes, structure_count, energy_count, unusable_ids = dataset.nodes, 0, 0, []
    use_prefilter = dataset.own_node_count >= _MIN_PREFILTERED_NODES
    for node, id in enumerate(nodes.ids[: dataset.own_node_count]):
        stated_smiles = ((nodes.annotations and nodes.annotations[node]) or {}).get("smiles", [])
        if use_prefilter and id in stated_smiles and _list_heavy_atoms(id) not in _load_compositions_with_energy():
            structure_count += 1
        elif (compound := dataset.get_compound(node)) and compound.smiles:
            structure_count += 1
            energy_count += compound.has_energy
        elif stated_smiles:
            unusable_ids.append(id)
    return CompoundCounts(structure_count, energy_count, unusable_ids)


def _list_heavy_atoms(smiles: str) -> str:
    symbols = (bracketed or bare for bracketed, bare in _ATOM.findall(smiles))
    return " ".join(sorted(symbol.upper() for symbol in symbols if symbol != "H"))


@cache
def _load_compositions_with_energy() -> frozenset[str]:
    table = load_compound_table()
    rows = filter(table.has_energy, range(len(table.arrays["energies"])))
    return frozenset(_list_heavy_atoms(table.get_text("smiles", row) or "") for row in rows)

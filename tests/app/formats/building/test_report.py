import json

from app.formats.building import report_compounds
from app.formats.building.report import MAX_LISTED_ITEMS
from models.learning.dataset import Dataset
from tests.app.formats.support import get_equations, get_listings, import_content


def test_report_merges_reversible_reaction_written_both_ways():
    imported = import_content("A <=> B\nB <=> A")
    assert imported.report.distinct_count == 1
    assert get_listings(imported) == {"repeats": ["#1: B <=> A"]}


def test_report_groups_opposite_reactions_by_node_set():
    imported = import_content("A -> B\nB -> A\n2 A -> B")
    assert (imported.report.distinct_count, imported.report.example_count) == (3, 1)
    assert get_listings(imported) == {"same_nodes": ["#1: B -> A", "#2: 2 A -> B"]}
    assert Dataset.from_hypergraph(imported.hypergraph).edge_indices.tolist() == [0, 0, 0]


def test_report_flags_near_duplicates_without_merging():
    imported = import_content("Surname J;Other K\nSurname J.;Müller\nMuller;1.10;11.0", format="lines")
    assert imported.report.node_count == 7
    assert get_listings(imported)["near_duplicates"] == ["Surname J | Surname J.", "Müller | Muller"]


def test_builder_merges_repeated_member_and_keeps_order():
    imported = import_content('[["c", "a", "c", "b"], ["b", "a"]]')
    assert get_equations(imported) == ["c, a, b", "b, a"]
    assert get_listings(imported)["repeated_members"] == ["#0: c, a, b"]


def test_report_truncates_listings_and_keeps_total():
    report = import_content(json.dumps([[index] for index in range(100)] + [[]])).report
    assert [(listing.kind, listing.total, len(listing.items)) for listing in report.left_out] == [
        ("single_node", 100, MAX_LISTED_ITEMS),
        ("empty", 1, 1),
    ]
    assert report.sample[0] == "#0: 0"


def test_report_counts_structures_and_energies():
    nodes = [
        {"id": "n1", "smiles": "CC(=O)C(=O)O"},
        {"id": "n2", "inchi_key": "IKHGUXGNUITLKF-UHFFFAOYSA-N"},  # acetaldehyde
        {"id": "n3", "smiles": "FC(F)(F)CCCC[Si](C)(C)C"},
        {"id": "n4", "smiles": "C(C"},
    ]
    imported = import_content(json.dumps({"hyperedges": ["n1 + n3 -> n2 + n4"], "nodes": nodes}))
    assert (imported.report.structure_count, imported.report.energy_count) == (3, 2)
    assert get_listings(imported)["unusable_structures"] == ["n4"]
    assert import_content(json.dumps([["water", "ATP"], ["water", "pyruvate"]])).report.structure_count is None


def test_report_prefilter_keeps_energy_count(monkeypatch):
    text = (
        "Nc1ccccc1.CC(=O)Cl>>CC(=O)Nc1ccccc1.Cl\nCC(=O)[O-].[NH4+]>>CC(N)=O.O\nc1cc[nH]c1.[H][H].FC(F)[SiH3]>>C1CCNC1"
    )
    expected = import_content(text).report
    monkeypatch.setattr(report_compounds, "_MIN_PREFILTERED_NODES", 0)
    assert import_content(text).report == expected
    assert 3 < expected.energy_count < expected.structure_count

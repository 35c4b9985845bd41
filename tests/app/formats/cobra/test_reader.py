import json

import cobra
import pytest

from tests.app.formats.oracle import accept_suggestions, load_export_in_cobra
from tests.app.formats.support import (
    export_bytes,
    get_equations,
    get_import_error,
    get_listings,
    get_node_attributes,
    import_content,
)

RAVEN_YAML = """---
!!omap
- metaData:
    id: "toy"
- metabolites:
    - !!omap
      - id: "s_1"
      - name: "water"
      - compartment: "c"
      - charge: 0
    - !!omap
      - id: NO
- reactions:
    - !!omap
      - id: 007
      - metabolites: !!omap
          - s_1: -1.5e0
          - NO: 1
      - lower_bound: -.inf
      - upper_bound: 0
- compartments: !!omap
    - c: "cytosol"
"""


def test_yaml_reader_keeps_ids_as_strings():
    imported = import_content(RAVEN_YAML)
    assert (imported.name, imported.hypergraph.edge_ids, get_equations(imported)) == ("toy", ["007"], ["NO -> 1.5 s_1"])
    assert get_node_attributes(imported, "s_1") == ("s_1", "water", None, 0, "c")


def test_cobra_reader_accepts_infinite_bounds_and_undeclared_metabolites():
    reaction = {"id": "v", "metabolites": {"a": -1, "b": 2}, "lower_bound": "-inf", "upper_bound": float("inf")}
    imported = import_content(
        json.dumps({"metabolites": [{"id": "a", "charge": float("nan")}], "reactions": [reaction]})
    )
    assert get_equations(imported) == ["a <=> 2 b"]
    assert get_listings(imported)["undeclared_nodes"] == ["b in v"]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (RAVEN_YAML.replace("-1.5e0", "some"), "reactions[0].metabolites['s_1']"),
        (RAVEN_YAML.replace('"water"', '"water'), "malformed"),
        ("reactions: " + "[" * 100, "nested too deeply"),
        ("reactions: [{id: x}]", "no `metabolites`"),
    ],
)
def test_yaml_reader_rejects_invalid_input(text, expected_message):
    assert expected_message in str(get_import_error(text, "model.yml"))


PLAIN_YAML = """id: tôy  # a comment
metabolites:
- id: s_1
  name: "wäter"
reactions:
  - {id: r, metabolites: {s_1: 1}}"""


@pytest.mark.parametrize(
    "text",
    [
        RAVEN_YAML,
        RAVEN_YAML.replace("\n", "\r\n") + '- compartments: !!omap\r\n    - c: "cytosol"\r\n...\r\n',
        PLAIN_YAML,
        PLAIN_YAML + "\ncompartments:\n  c: cytosol\n",
        "{reactions: [{id: r, metabolites: {s_1: 1}},], compartments: {}}",
        "metabolites:\nreactions:\n- id: r\n  metabolites: {s_1: 1}\n",
    ],
    ids=range(6),
)
def test_yaml_writer_appends_to_any_layout(text):
    child = accept_suggestions(import_content(text, "model.yml"), ['on: s_1 -> 1e-06 x"é_p'], [0.5])
    exported_text = export_bytes(child, "yaml").decode()
    reimported = import_content(exported_text, "model.yml")
    assert (get_equations(reimported), reimported.hypergraph.edge_ids[1]) == (get_equations(child), "on")
    assert get_node_attributes(reimported, 'x"é_p')[-1] == "p"
    remaining = iter(exported_text)
    assert all(character in remaining for character in text)


def test_yaml_reader_rejects_truncation_at_any_line_of_the_lists():
    model = cobra.Model("toy")
    model.add_reactions([cobra.Reaction(id) for id in "uvw"])
    for reaction in model.reactions:
        reaction.add_metabolites({cobra.Metabolite(f"{reaction.id}_c", compartment="c"): -1})
        reaction.gene_reaction_rule = f"gene_{reaction.id}"
    text = cobra.io.to_yaml(model)
    assert import_content(text).report.hyperedge_count == 3
    lines = text[: text.index("\n- id: toy")].splitlines()
    for line_count in range(3, len(lines)):
        assert get_import_error("\n".join(lines[:line_count]), "model.yml")
    plain = "reactions:\n" + "- id: v\n  metabolites: {a: -1}\n  lower_bound: 0\n  upper_bound: 9\n" * 3
    assert "truncated" in str(get_import_error(plain.removesuffix("  upper_bound: 9\n")))


@pytest.mark.parametrize("intermediate_format", ["cobra", "json"])
def test_sbml_export_keeps_genes_that_are_in_no_reaction(intermediate_format):
    reaction = {"id": "v", "metabolites": {"a": -1}, "gene_reaction_rule": "g1"}
    imported = import_content(json.dumps({"reactions": [reaction], "genes": [{"id": "g1"}, {"id": "g2", "name": ""}]}))
    exported = load_export_in_cobra(import_content(export_bytes(imported, intermediate_format)))
    assert sorted(gene.id for gene in exported.genes) == ["g1", "g2"]

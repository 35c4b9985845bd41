import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.formats.notation.equations import parse_equation
from models.core.errors import InvalidInputError
from tests.app.formats.support import get_equations, get_import_error, get_listings, import_content


def parse_reaction_tuple(text):
    return tuple(parse_equation(text, "Here").reaction)


@pytest.mark.parametrize(
    ("text", "tail", "head"),
    [
        ("NAD+ + H2O --> NADH + H+", {"NAD+": 1, "H2O": 1}, {"NADH": 1, "H+": 1}),
        (
            "2 ferricytochrome c[m] + (R)-lactate[c] => 2 ferrocytochrome c[m] + pyruvate[c]",
            {"ferricytochrome c[m]": 2, "(R)-lactate[c]": 1},
            {"ferrocytochrome c[m]": 2, "pyruvate[c]": 1},
        ),
        ("2pg_c -> h2o_c + pep_c", {"2pg_c": 1}, {"h2o_c": 1, "pep_c": 1}),
        ("a <-- b", {"b": 1}, {"a": 1}),
        ("a ← b", {"b": 1}, {"a": 1}),
        ("[c] : dcamp --> amp + fum", {"dcamp[c]": 1}, {"amp[c]": 1, "fum[c]": 1}),
        ("(2) cpd00001[0] + 0.5 o2 -> x", {"cpd00001[0]": 2, "o2": 0.5}, {"x": 1}),
        ("a + b --> a + c", {"a": 1, "b": 1}, {"a": 1, "c": 1}),
        ("a + a + 1/2 b -> 1e-3 c", {"a": 2, "b": 0.5}, {"c": 0.001}),
        ("UDP-glc => (1->3)-beta-D-glucan[ce]", {"UDP-glc": 1}, {"(1->3)-beta-D-glucan[ce]": 1}),
        ("CHEBI:15377 + PC (16:0) -> 2,3-bpg", {"CHEBI:15377": 1, "PC (16:0)": 1}, {"2,3-bpg": 1}),
        ("a->b", {"a": 1}, {"b": 1}),
        ("Cl- -> K+", {"Cl-": 1}, {"K+": 1}),
        ("1 + 2 -> 3", {"1": 1, "2": 1}, {"3": 1}),
        ("a\xa0+\tb –> c", {"a": 1, "b": 1}, {"c": 1}),
    ],
)
def test_parse_equation_reads_sides(text, tail, head):
    assert parse_reaction_tuple(text) == (tail, head, False)


@pytest.mark.parametrize("arrow", ["->", "-->", "=>", "→", "⟶"])
def test_parse_equation_reads_irreversible_arrows(arrow):
    assert parse_reaction_tuple(f"a {arrow} b") == ({"a": 1}, {"b": 1}, False)


@pytest.mark.parametrize("arrow", ["<=>", "<==>", "<->", "=", "⇌", "↔"])
def test_parse_equation_reads_reversible_arrows(arrow):
    assert parse_reaction_tuple(f"a {arrow} b") == ({"a": 1}, {"b": 1}, True)


def test_compartment_prefix_and_suffix_resolve_to_same_node():
    assert import_content("[c] : dcamp --> amp + fum\namp[c] -> amp[e]").hypergraph.nodes.ids == [
        "dcamp[c]",
        "amp[c]",
        "fum[c]",
        "amp[e]",
    ]


def test_equation_label_becomes_id():
    imported = import_content("HEX1: atp + glc -> adp + g6p\nRHEA:12 : [c] : a -> b")
    assert imported.hypergraph.edge_ids == ["HEX1", "RHEA:12"]
    assert get_equations(imported) == ["atp + glc -> adp + g6p", "a[c] -> b[c]"]


def test_one_sided_reaction_is_stored_and_reported():
    imported = import_content("glc_e <=>\nglc_e -> glc_c")
    assert (imported.report.hyperedge_count, imported.report.example_count) == (2, 1)
    assert get_listings(imported)["one_sided"] == ["#0: glc_e <=>"]


def test_symbolic_coefficient_is_reported():
    imported = import_content("R1: starch + n H2O -> (n+1) glucose")
    assert get_equations(imported) == ["starch + H2O -> glucose"]
    assert get_listings(imported)["assumed_coefficients"] == ["R1"]


def test_equivalent_smiles_resolve_to_same_node():
    imported = import_content(
        "CCO.CC(=O)O>>CCOC(C)=O\n[OH:1][CH2:2][CH3:3].OC(C)=O>[H+]>O=C(C)OCC ester\n[Na+].[Cl-]>>[Na]Cl"
    )
    assert get_equations(imported)[:2] == ["CCO + CC(=O)O -> CCOC(C)=O"] * 2
    assert imported.hypergraph.edge_ids == [None, "ester", None]
    assert imported.hypergraph.nodes.annotations[0] == {"smiles": ["CCO"]}


@pytest.mark.parametrize(
    "line",
    [
        "CC(=O)[O-].CCBr.[Na+]>O>CCOC(C)=O.[Na+].[Br-] |f:0.2,5.6|",
        "[Na+].CC(=O)[O-].CCBr>>CCOC(C)=O.[Br-].[Na+] |$;;$,f:1.0,4.5,c:1| title",
        "[Na+]~CC(=O)[O-].CCBr>>CCOC(C)=O.[Na+]~[Br-]",
    ],
)
def test_grouped_fragments_are_one_node(line):
    tail, head, _ = parse_reaction_tuple(line)
    assert (set(tail), set(head)) == ({"CC(=O)[O-].[Na+]", "CCBr"}, {"CCOC(C)=O", "[Br-].[Na+]"})


def test_atom_mapped_smiles_is_read_with_colon_at_any_index():
    mapped = "".join(f"[CH2:{number}]" for number in range(2, 40))
    for padding in range(1, 10):
        tail, head, _ = parse_reaction_tuple(f"{'C' * padding}{mapped}O>>C")
        assert (tail, head) == ({"C" * (padding + 38) + "O": 1}, {"C": 1})


@pytest.mark.parametrize(
    ("tail", "head", "is_smiles"), [(["CC(=O)O", "CCO"], ["CCOC(C)=O"], True), (["CO", "O"], ["N", "C"], False)]
)
def test_json_ids_are_structures_only_with_evidence(tail, head, is_smiles):
    nodes = import_content(json.dumps([{"tail": tail, "head": head}])).hypergraph.nodes
    assert nodes.annotations == ([{"smiles": [node]} for node in nodes.ids] if is_smiles else None)


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("a -> b -> c", "2 arrows"),
        ("a->b->c", "2 arrows"),
        ("a + b", "no arrow"),
        ("a b", "no arrow"),
        ("a + -> b", "plus"),
        ("a+b->c", "spaces around"),
        ("-1 a -> b", "coefficient"),
        ("1e999 a -> b", "coefficient"),
        ("C(C>>CC", "valid molecule"),
        ("C.O>>CO |f:1.2|", "one side"),
        ("C.O>>CO |f:0.7|", "f:0.7"),
    ],
)
def test_invalid_equation_error_includes_line_number(line, expected_message):
    message = str(get_import_error(f"# notes\nx -> y\n{line}\ny -> z\n"))
    assert "Line 3" in message
    assert expected_message in message


def test_invalid_first_line_is_not_skipped_as_title():
    assert "Line 1" in str(get_import_error("a + b\nx -> y\ny -> z"))


def test_equation_list_ignores_title_comments_and_quotes():
    expected = ["2,3-bpg -> 3pg + pi", "N,N-dimethylglycine <=> x"]
    text = (
        f'\ufeffMy model, second draft\r\n\r\n# glycolysis\r\n"{expected[0]}",,\r\n\r\n  {expected[1]};  # checked\r\n'
    )
    assert get_equations(import_content(text)) == get_equations(import_content("\n".join(expected))) == expected


_WORD = st.from_regex(r"[A-Za-z0-9(][A-Za-z0-9,'()_-]{0,6}[A-Z][+-]?", fullmatch=True).filter(
    lambda word: ")" not in word[:4]
)
_NAME = st.lists(_WORD, min_size=1, max_size=2).map(" ".join)
_SIDE = st.dictionaries(_NAME, st.integers(1, 4000).map(lambda eighths: eighths / 8), max_size=3)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(_SIDE, _SIDE.filter(bool), st.booleans())
def test_equation_round_trips(tail, head, reversible):
    [text] = get_equations(import_content(json.dumps([{"tail": tail, "head": head, "reversible": reversible}])))
    assert parse_reaction_tuple(text) == (tail, head, reversible)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*" +-<=>()[]:./,02an→\t\0é", " + ", " -> ", "1e9", ">>", "C"]), max_size=14).map("".join)
)
def test_parse_equation_returns_positive_coefficients_or_raises_invalid_input(text):
    with contextlib.suppress(InvalidInputError):
        tail, head, _ = parse_reaction_tuple(text)
        assert all(name and coefficient > 0 for name, coefficient in [*tail.items(), *head.items()])

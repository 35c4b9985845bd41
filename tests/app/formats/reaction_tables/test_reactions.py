import pytest

from tests.app.formats.support import get_equations, get_import_error, get_listings, import_content


def test_reaction_table_bounds_determine_direction():
    text = "Rxn name\tFormula\tLB\tUB\nr1\ta <=> b\t-1000\t0\nr2\ta => b\t-1,000\t1000\n"
    text += "r3\ta <-- b\t-10\t0\nr4\ta <=> b\tVaried\t\n"
    imported = import_content(text)
    assert get_equations(imported) == ["b -> a", "a <=> b", "b -> a", "a <=> b"]
    assert imported.hypergraph.edge_ids == ["r1", "r2", "r3", "r4"]
    assert get_listings(imported)["ignored_values"] == ["Line 5, LB: Varied"]


@pytest.mark.parametrize(
    "text",
    [
        'ID,Equation\nr1,"2,3-bpg + 2 b -> c"\nr2,c <=> d\n',
        "Table S1. Reactions,\n,\n ABBREVIATION , Equation (as written) \nGlycolysis,\n"
        'r1,"2,3-bpg + 2 b -> c"\n#r9,x -> y\nr2,c <=> d\nSee text,\n',
        "r1\t2,3-bpg + 2 b -> c\nr2\tc <=> d\n",
        "Nr;Gleichung\nr1;2,3-bpg + 2 b -> c\nr2;c <=> d\n",
        "id;equation;reversible\nr1;2,3-bpg + 2 b = c;0\nr2;c = d;TRUE\n",
        "id\tdefinition\tequation\nr1\tlong name + 2 other -> product\t2,3-bpg + 2 b -> c\n"
        "r2\tproduct <=> another\tc <=> d\n",
        "id\treactants\tproducts\treversible\nr1\t2,3-bpg + 2 b\tc\tno\nr2\tc\td\tyes\n",
    ],
)
def test_reaction_table_parses_each_layout(text):
    imported = import_content(text)
    assert (imported.hypergraph.edge_ids, get_equations(imported)) == (["r1", "r2"], ["2,3-bpg + 2 b -> c", "c <=> d"])


def test_equation_column_option_selects_column():
    text = "id,short,long\nr1,a -> b,alpha -> beta\n"
    assert get_equations(import_content(text, equation_column="long")) == ["alpha -> beta"]
    assert get_listings(import_content(text))["unused"] == ["column long"]


@pytest.mark.parametrize("row", [2, 3, 4])
def test_reaction_table_rejects_equation_without_arrow(row):
    lines = ["id,equation", "r1,a -> b", "r2,b -> c", "r3,c -> d"]
    lines[row - 1] = "r9,x + y"
    assert f"Line {row}" in str(get_import_error("\n".join(lines)))


def test_reaction_table_marks_unnamed_biomass_reaction_as_pseudo():
    assert import_content("a[c] + b[c] => biomass[c]\nbiomass[c] =>\na[c] => b[c]").hypergraph.pseudo.tolist() == [
        True,
        False,
        False,
    ]


def test_reaction_table_finds_commented_header_after_long_licence():
    imported = import_content("# Licence, in full\n" * 400 + "#ID\tequation\nr1\t1 a@c + 1 h@c = 1 b@c\n")
    assert (imported.hypergraph.edge_ids, get_equations(imported)) == (["r1"], ["a@c + h@c <=> b@c"])


def test_reaction_table_prefers_column_named_equation():
    assert get_equations(import_content("id,code,equation\nr1,a -> b,a + h -> b\n")) == ["a + h -> b"]


def test_reaction_table_parses_reaction_smiles():
    text = "id,class,reactants>reagents>production\nUS1,5,OCC>>CC=O\nUS2,1,C(C)(C)(C)(C)C>O>CCO\n"
    assert get_equations(import_content(text)) == ["CCO -> CC=O", "CC(C)(C)(C)C -> CCO"]


def test_reaction_table_reports_unspaced_plus():
    assert get_listings(import_content("NAD+ + a[c]+b[c] -> H+[c]"))["unspaced_plus"] == ["a[c]+b[c]"]


@pytest.mark.parametrize(
    ("cells", "expected_equation", "contradicted"),
    [
        ("a <- b,irreversible,,", "b -> a", False),
        ("a <- b,no,,", "b -> a", False),
        ("a <- b,,-10,", "b -> a", False),
        ("a <- b,,0,10", "a -> b", True),
        ("a <- b,forward,,", "a -> b", True),
        ("a -> b,,-10,10", "a <=> b", True),
        ("a <=> b,irreversible,,", "a -> b", True),
        ("a <=> b,,0,0", "a -> b", False),
        ("a <=>,,0,10", "a ->", False),
    ],
)
def test_reaction_table_reports_overridden_arrow(cells, expected_equation, contradicted):
    imported = import_content(f"id,equation,reversibility,lb,ub\nR1,{cells}\n")
    assert (get_equations(imported), "contradicted_arrows" in get_listings(imported)) == (
        [expected_equation],
        contradicted,
    )


@pytest.mark.parametrize(
    ("raw_rule", "expected_rule"),
    [
        ("g1&g2|g3", "g1 and g2 or g3"),
        ("(g1 && g2) OR g3", "(g1 and g2) or g3"),
        ("BG1+BG2, BG3,", "BG1 and BG2 or BG3"),
        ("fig|83333.1.peg.4 or cdc2+", "fig|83333.1.peg.4 or cdc2+"),
    ],
)
def test_reaction_table_normalises_gene_rules(raw_rule, expected_rule):
    assert import_content(f"id\tequation\tLocus name\nR1\ta -> b\t{raw_rule}\n").hypergraph.gene_rules == [
        expected_rule
    ]


def test_reaction_table_parses_unknown_direction_and_symbolic_coefficients():
    imported = import_content("R1: a + m w <?> (m+1) b\nR2: n-1 b -> 2m c + m\n")
    assert get_equations(imported) == ["a + w <=> b", "b -> c + m"]
    assert get_listings(imported)["assumed_coefficients"] == ["R1", "R2"]

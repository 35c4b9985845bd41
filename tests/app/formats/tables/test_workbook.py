from datetime import date

from tests.app.formats.support import (
    get_equations,
    get_import_error,
    get_listings,
    get_node_attributes,
    get_node_sets,
    import_content,
    make_workbook,
)


def test_workbook_cells_keep_displayed_text():
    def set_zero_padding(book):
        book["loans"]["B6"].number_format = "0000000000"

    cells = ["007", "NA", "1e5", 9780060199563, 60199563, 1.5, date(2021, 3, 1)]
    content = make_workbook(set_zero_padding, loans=[["group", "member"], *([1, cell] for cell in cells)])
    assert get_node_sets(import_content(content, "loans.xlsx")) == [
        ["007", "NA", "1e5", "9780060199563", "0060199563", "1.5", "2021-03-01"]
    ]


def test_workbook_combines_reaction_exchange_and_metabolite_sheets():
    content = make_workbook(
        About=[["Supplementary table"], ["See the paper."]],
        Reactions=[
            ["Table S2"],
            [],
            ["#", "Abbreviation", "Name", "Equation (note [c] at the beginning\nis the compartment)", "Subsystem"],
            ["#", "GLYCOLYSIS"],
            [None, "HEX", "hexokinase", "[c] : glc-D + atp --> g6p + adp", "Glycolysis"],
            [None, "GLCt", None, "glc-D[e] <==> glc-D[c]"],
            ["References: none"],
        ],
        Metabolites=[
            ["ABBREVIATION", "COMPARTMENT", "METABOLITE NAME", "Molecular Formula", "Charge"],
            ["glc-D", "Cytosol", "glucose", "C6H12O6", 0],
            ["atp", "Cytosol", "ATP", "C10H12N5O13P3", -4],
        ],
        Exchanges=[["Abbreviation", "Equation", "Lower Bound", "Upper Bound"], ["EX_glc", "[e] : glc-D <==>", -10, 0]],
    )
    imported = import_content(content)
    assert get_equations(imported) == ["glc-D[c] + atp[c] -> g6p[c] + adp[c]", "glc-D[e] <=> glc-D[c]", "-> glc-D[e]"]
    assert imported.hypergraph.edge_ids == ["HEX", "GLCt", "EX_glc"]
    assert imported.report.sheets == ["Reactions", "Exchanges", "Metabolites"]
    assert get_node_attributes(imported, "glc__D_e") == ("glc-D[e]", "glucose", "C6H12O6", 0, "e")
    assert get_listings(imported)["unused"] == ["sheet About"]


def test_workbook_with_two_models_is_ambiguous():
    content = make_workbook(old=[["a -> b"], ["b -> c"]], new=[["a -> b"], ["b -> d"]])
    assert get_import_error(content).choices == {"sheet": ["old", "new"]}
    assert get_equations(import_content(content, sheet="NEW")) == ["a -> b", "b -> d"]
    assert len(get_equations(import_content(content, sheet="old, new"))) == 4
    assert "'old', 'new'" in str(get_import_error(content, sheet="other"))


def test_workbook_error_names_sheet_and_row():
    content = make_workbook(data=[[], ["id", "equation"], ["r1", "a -> b"], ["r2", "a -> b -> c"]])
    assert "Sheet 'data', row 4" in str(get_import_error(content))

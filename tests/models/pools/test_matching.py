from dataclasses import replace

import numpy as np
import pytest

from app.formats import ReadLimits, ReadOptions, Upload, read_upload
from models.chemistry.equations import format_equation
from models.core.errors import UntrainableError
from models.pools.matching import build_dataset, match_pool


def parse_equations(*equations, formulas=None, charges=None, annotations=None):
    """Parse `equations` into a hypergraph. `formulas`, `charges` and `annotations` are keyed by compound."""
    hypergraph = read_upload(Upload("\n".join(equations).encode()), ReadOptions(), ReadLimits()).hypergraph
    compounds = [node.rpartition("_")[0] for node in hypergraph.nodes.ids]
    columns = {"formulas": formulas, "charges": charges, "annotations": annotations}
    columns = {
        name: [by_compound.get(compound) for compound in compounds]
        for name, by_compound in columns.items()
        if by_compound
    }
    return replace(hypergraph, nodes=replace(hypergraph.nodes, **columns))


def get_candidate_equations(draft, pool):
    candidates = match_pool(draft, pool).candidates
    ids = build_dataset(draft, candidates).nodes.ids
    return {id: format_equation(candidates.edges, row, ids) for row, id in enumerate(candidates.edge_ids)}


def get_unbalanced_ids(draft, pool):
    candidates = match_pool(draft, pool).candidates
    return [id for id, is_unbalanced in zip(candidates.edge_ids, candidates.unbalanced, strict=True) if is_unbalanced]


DRAFT = "R1: glc_c + atp_c -> g6p_c + adp_c", "R2: g6p_c <=> f6p_c"
PFK = "PFK: f6p_c + atp_c -> fdp_c + adp_c"


def test_match_pool_matches_entries_by_content_across_id_variants():
    pool = parse_equations(
        "OTHER: M_f6p_c -> M_g6p_c",
        "R1: M_f6p_c + M_atp_c -> M_fdp_c + M_adp_c",
        "AGAIN: M_atp_c + M_f6p_c -> M_adp_c + M_fdp_c",
        "EX: M_glc_c <=>",
    )
    assert get_candidate_equations(parse_equations(*DRAFT), pool) == {"R1": "f6p_c + atp_c -> fdp_c + adp_c"}
    _, report, in_pool, *_ = match_pool(parse_equations(*DRAFT), pool)
    assert (report.already_stored, report.unusable, report.with_new_nodes, report.shared_nodes) == (1, 2, 1, 5)
    assert in_pool.tolist() == [False, True]
    assert report.summary == "The pool has 5 of the hypergraph's 5 nodes, and 50% of its hyperedges."


def test_match_pool_rejects_other_naming_scheme_with_examples():
    with pytest.raises(UntrainableError, match=r"Only 0 of the pool's 2 .* 'glc_c'.* 's0027_c0'"):
        match_pool(parse_equations(*DRAFT), parse_equations("s0027_c0 -> s0079_c0"))


def test_match_pool_rejects_pool_without_new_entries():
    with pytest.raises(UntrainableError, match="nothing to rank"):
        match_pool(parse_equations(*DRAFT), parse_equations(*DRAFT))


def test_match_pool_reports_poor_overlap():
    assert "poor match" in match_pool(parse_equations(*DRAFT), parse_equations("glc_c -> f6p_c")).report.summary


def test_match_pool_compares_sides_of_directed_entries():
    draft = parse_equations("a + b -> c", "c -> d")
    pool = parse_equations("SAME: b + a -> c", "SIDES: a + c -> b", "BACK: d -> c")
    assert list(get_candidate_equations(draft, pool)) == ["SIDES", "BACK"]


def test_match_pool_matches_reversible_entry_in_either_direction():
    assert list(
        get_candidate_equations(
            parse_equations("a + b -> c", "c -> d"), parse_equations("BACK: d <=> c", "NEW: a <=> d")
        )
    ) == ["NEW"]


def test_match_pool_compares_node_sets_for_undirected_draft():
    assert list(
        get_candidate_equations(
            parse_equations("a,b,c", "c,d", "a,b"), parse_equations("SET: a + c -> b", "NEW: a -> d")
        )
    ) == ["NEW"]


def test_match_pool_relaxes_curated_bounds_and_drops_gene_rules():
    pool = parse_equations(PFK, "ISO: glc_c <=> f6p_c", "UNSURE: glc_c <=> g6p_c")
    pool = replace(
        pool,
        bounds=np.array([[3, 50], [-7, 1000], [np.nan, np.nan]]),
        gene_rules=["b1", "b2", None],
        subsystems=["Glycolysis", None, None],
        edge_annotations=[{"ec-code": ["2.7.1.11"]}, None, None],
    )
    candidates = match_pool(parse_equations(*DRAFT), pool).candidates
    np.testing.assert_equal(candidates.bounds, [[0, 50], [-7, 1000], [np.nan, np.nan]])
    assert (candidates.subsystems[0], candidates.edge_annotations[0]) == ("Glycolysis", {"ec-code": ["2.7.1.11"]})
    assert candidates.gene_rules is None


def test_match_pool_drops_bounds_of_fully_reversible_pool():
    pool = replace(parse_equations("glc_c <=> f6p_c", "glc_c <=> g6p_c"), bounds=np.array([[-1000.0, 1000]] * 2))
    assert match_pool(parse_equations(*DRAFT), pool).candidates.bounds is None


def test_match_pool_ignores_protons_and_water_unless_transported():
    draft = parse_equations("a_c + h2o_c -> b_c", "a_e + h_e -> a_c + h_c")
    pool = parse_equations(
        "PROTON: a_c + h2o_c -> b_c + h_c",
        "DRY: a_c -> b_c",
        "INSIDE: a_e + h_e -> a_c + 2 h_c",
        "DOUBLED: 2 a_e + 2 h_e -> 2 a_c + 2 h_c",
        "UNIPORT: a_e -> a_c",
        "ANTIPORT: a_e + h_c -> a_c + h_e",
        "TWO: a_e + 2 h_e -> a_c + 2 h_c",
        "WATER: h2o_e -> h2o_c",
        "LEAK: h_e -> h_c",
    )
    assert list(get_candidate_equations(draft, pool)) == ["UNIPORT", "ANTIPORT", "TWO", "WATER", "LEAK"]


def test_match_pool_does_not_treat_plain_node_h_as_proton():
    assert list(get_candidate_equations(parse_equations("a -> b", "b -> h"), parse_equations("NEW: a -> b + h"))) == [
        "NEW"
    ]


SULFUR = {"h2o": "H2O", "h2s": "H2S", "h": "H", "so3": "O3S", "o2": "O2", "so4": "O4S"}
SULFUR_DRAFT = "h2s_c + 2 o2_c -> so4_c + 2 h_c", "so3_c + h2o_c -> so3_e + h2o_e"


def test_match_pool_keeps_balanced_duplicate():
    pool = parse_equations("SHORT: 2 h2s_c + 3 o2_c -> 2 so3_c", "WHOLE: 2 h2s_c + 3 o2_c -> 2 so3_c + 4 h_c")
    assert list(get_candidate_equations(parse_equations(*SULFUR_DRAFT, formulas=SULFUR), pool)) == ["WHOLE"]


def test_match_pool_marks_unbalanced_by_atoms_or_pool_flag():
    pool = parse_equations("BAD: h2o_c + h2s_c -> h_c + so3_c", "GOOD: 2 so3_c + o2_c -> 2 so4_c", "X: h2s_c -> x_c")
    draft = parse_equations(*SULFUR_DRAFT, formulas=SULFUR)
    assert get_unbalanced_ids(draft, pool) == ["BAD"]
    assert get_unbalanced_ids(draft, replace(pool, unbalanced=np.array([False, False, True]))) == ["BAD", "X"]


def test_match_pool_prefers_draft_formula_in_every_compartment():
    pool = parse_equations("T: so4_c -> so4_e", "OX: 2 so3_c + o2_c -> 2 so4_e", formulas=SULFUR | {"so4": "O5S"})
    assert get_unbalanced_ids(parse_equations(*SULFUR_DRAFT, formulas=SULFUR), pool) == []


def test_match_pool_marks_electron_imbalance_but_not_protonation():
    formulas = {"pyr": "C3H3O3", "lac": "C3H5O3", "lah": "C3H6O3", "h": "H"}
    draft = parse_equations(
        "pyr_c + h_c -> lac_c + lah_c", formulas=formulas, charges={"pyr": -1, "lac": -1, "lah": 0, "h": 1}
    )
    assert get_unbalanced_ids(draft, parse_equations("REDOX: pyr_c -> lac_c", "ACID: lac_c -> lah_c")) == ["REDOX"]


def test_match_pool_drops_pseudo_reactions_but_keeps_lumped_lipids():
    pool = parse_equations(
        "ATPM: atp_c -> adp_c + pi_c",
        "DNAS_LLA: atp_c + 0.32 datp_c + 0.18 dctp_c + 0.18 dgtp_c + 0.32 dttp_c -> 0.01 DNA_LLA_c + adp_c",
        "GAT: g6p_c + 0.1 c10_c + 0.2 c12_c + 0.3 c14_c + 0.4 c16_c -> lipa_c + coa_c",
    )
    assert list(get_candidate_equations(parse_equations(*DRAFT), pool)) == ["GAT"]


@pytest.mark.parametrize(
    ("draft_equation", "pool_equation", "expected"),
    [
        (
            "cpd00001_c0 -> cpd00002_e0",
            "cpd00001[0] + cpd00002[1] -> cpd00003[1]",
            "cpd00001_c0 + cpd00002_e0 -> cpd00003_e0",
        ),
        ("26dap-LL_c -> a_c", "26dap_LL_c + a_c -> 26dap_LL_p", "26dap-LL_c + a_c -> 26dap-LL_p"),
        ("glc_D[e] -> a[c]", "glc__D_e + a_c -> b_c", "glc_D[e] + a[c] -> b[c]"),
    ],
)
def test_match_pool_normalises_ids_without_aliases(draft_equation, pool_equation, expected):
    draft, pool = (
        replace(hypergraph, nodes=replace(hypergraph.nodes, aliases={}))
        for hypergraph in (parse_equations(draft_equation), parse_equations(pool_equation))
    )
    assert list(get_candidate_equations(draft, pool).values()) == [expected]


def make_seed_annotations(**ids):
    return {compound: {"seed.compound": value.split()} for compound, value in ids.items()}


SEED_DRAFT = "cpd00027_c0 + cpd00002_c0 -> cpd00079_c0 + cpd00008_c0", "cpd00079_c0 <=> cpd00072_c0"
CROSS_REFERENCES = make_seed_annotations(
    glc="cpd00027", atp="cpd00002", g6p="cpd00079", adp="cpd00008", f6p="cpd00072", fdp="cpd00290"
)


def test_match_pool_translates_ids_by_cross_reference():
    draft, pool = (
        parse_equations(*SEED_DRAFT),
        parse_equations(*DRAFT, PFK, "T: glc_e -> glc_c", annotations=CROSS_REFERENCES),
    )
    assert get_candidate_equations(draft, pool) == {
        "PFK": "cpd00072_c0 + cpd00002_c0 -> cpd00290_c0 + cpd00008_c0",
        "T": "cpd00027_e0 -> cpd00027_c0",
    }
    candidates, report, *_ = match_pool(draft, pool)
    assert (report.by_cross_reference, report.already_stored, report.coverage) == (5, 2, 1)
    assert candidates.nodes.compartments == ["c0", "e0"]
    assert candidates.nodes.annotations[0]["bigg.metabolite"] == ["fdp"]


TIED_DRAFT = *SEED_DRAFT, "cpd00079_c0 -> cpd99999_c0"
TIED_ANNOTATIONS = CROSS_REFERENCES | make_seed_annotations(first="cpd99999", second="cpd99999")


def test_match_pool_reports_and_skips_ambiguous_matches():
    pool = parse_equations(
        *DRAFT, "A: first_c -> atp_c", "B: second_c -> glc_c", "OK: g6p_c -> glc_c", annotations=TIED_ANNOTATIONS
    )
    assert list(get_candidate_equations(parse_equations(*TIED_DRAFT), pool)) == ["OK"]
    assert match_pool(parse_equations(*TIED_DRAFT), pool).report.ambiguous == {"cpd99999_c0": ["first_c", "second_c"]}


def test_match_pool_breaks_tie_by_shared_reaction():
    pool = parse_equations(
        *DRAFT, "B: second_c -> glc_c", "A: first_c -> atp_c", "S: g6p_c -> first_c", annotations=TIED_ANNOTATIONS
    )
    assert get_candidate_equations(parse_equations(*TIED_DRAFT), pool) == {
        "B": "second_c0 -> cpd00027_c0",
        "A": "cpd99999_c0 -> cpd00002_c0",
    }


def test_match_pool_matches_compounds_without_annotations():
    draft = parse_equations("cpd00072_c0 + cpd00002_c0 -> cpd00290_c0 + cpd00008_c0", "cpd00159_c0 -> cpd00020_c0")
    pool = parse_equations(PFK, "L: lac__L_c -> atp_c", "D: lac__D_c -> pyr_c")
    assert get_candidate_equations(draft, pool) == {
        "L": "cpd00159_c0 -> cpd00002_c0",
        "D": "lac__D_c0 -> cpd00020_c0",
    }


def test_match_pool_merges_second_id_of_matched_compound():
    pool = parse_equations(
        "COPY: butcoa_c -> atp_c",
        "FIRST: btcoa_c -> atp_c",
        "STORED: butcoa_c -> glc_c",
        "TRIVIAL: btcoa_c + atp_c -> butcoa_c + adp_c",
        annotations={"butcoa": {"kegg.compound": ["C00136"]}},
        formulas={"butcoa": "C25H38N7O17P3S"},
    )
    assert get_candidate_equations(parse_equations(*DRAFT, "btcoa_c -> glc_c"), pool) == {"FIRST": "btcoa_c -> atp_c"}


@pytest.mark.parametrize(("formula", "expected"), [("C25H38N7O17P3S", ["A"]), ("C25H38N7O17P3SR", ["A", "COPY"])])
def test_match_pool_merges_new_nodes_only_with_equal_exact_formulas(formula, expected):
    pool = parse_equations(
        *DRAFT,
        "A: btcoa_c -> atp_c",
        "COPY: butcoa_c -> atp_c",
        annotations={"butcoa": {"kegg.compound": ["C00136"]}},
        formulas={"btcoa": "C25H38N7O17P3S", "butcoa": formula},
    )
    assert list(get_candidate_equations(parse_equations(*DRAFT), pool)) == expected


def test_match_pool_matches_metal_complex_without_formula():
    draft = parse_equations(*SEED_DRAFT, "cpd00028_c0 -> cpd00027_c0")
    pool = parse_equations(*DRAFT, "H: atp_c -> pheme_c", formulas={"pheme": "C34H30FeN4O4"})
    assert get_candidate_equations(draft, pool)["H"] == "cpd00002_c0 -> cpd00028_c0"


def test_match_pool_marks_half_reaction_as_unbalanced():
    pool = parse_equations(
        *DRAFT,
        "HALF: trdrd_c -> trdox_c + 2 h_c",
        "ACID: acid_c -> base_c + 2 h_c",
        formulas={"h": "H", "trdrd": "XH2", "trdox": "X"},
        charges={"h": 1, "trdrd": 0, "trdox": 0, "acid": 0, "base": -2},
    )
    assert get_unbalanced_ids(parse_equations(*DRAFT), pool) == ["HALF"]


def test_match_pool_ignores_enzyme_members_of_stored_reactions():
    draft = parse_equations(*DRAFT, "f6p_c + atp_c + 0.01 prot_P0A796_c -> fdp_c + adp_c")
    assert list(get_candidate_equations(draft, parse_equations(PFK, "FBP: fdp_c -> f6p_c"))) == ["FBP"]


def test_match_pool_ignores_cross_reference_with_conflicting_formula():
    draft = parse_equations(*SEED_DRAFT, formulas={"cpd00072": "C6H11O9P"})
    pool = parse_equations(DRAFT[0], PFK, annotations=CROSS_REFERENCES, formulas={"f6p": "C5H9O8P"})
    assert get_candidate_equations(draft, pool)["PFK"].startswith("f6p_c0 + ")


def test_match_pool_keeps_non_metabolite_ids_unchanged():
    draft = parse_equations("smith_j,lee-k_in,doe_a", "doe_a,roe_b")
    matched = match_pool(draft, parse_equations("smith_j,doe_a,lee_k_in", "roe_b,wu_er"))
    assert matched.candidates.nodes.ids == ["lee_k_in", "wu_er"]


def test_match_pool_ignores_widely_shared_cross_reference():
    common_annotations = {f"{side}{index}": {"kegg.compound": ["none"]} for side in "xy" for index in range(150)}
    draft = parse_equations(*DRAFT, *(f"x{index}_c -> glc_c" for index in range(150)), annotations=common_annotations)
    shared = [f"x{index}_c -> glc_c" for index in range(20)]
    pool = parse_equations(
        *DRAFT, *shared, *(f"y{index}_c -> f6p_c" for index in range(150)), annotations=common_annotations
    )
    report = match_pool(draft, pool).report
    assert (report.by_cross_reference, report.ambiguous, report.candidates) == (0, {}, 150)

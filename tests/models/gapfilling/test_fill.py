"""Fills of the E. coli core model, each loaded and simulated in cobra."""

import io
from dataclasses import replace
from functools import cache

import cobra
import numpy as np
import pytest

from app.formats import ReadLimits, ReadOptions, Upload, export_hypergraph, extend_hypergraph, read_upload
from models.core.errors import InvalidInputError
from models.gapfilling.fill import fill_draft, validate_draft, validate_fill
from models.gapfilling.review import review_suggestions
from models.gapfilling.schemas import FillSettings
from models.learning.settings import TrainingSettings
from models.predictor import load_predictor
from models.training import train_model

SALTS = {"co2_e": 1000, "h_e": 1000, "h2o_e": 1000, "nh4_e": 1000, "pi_e": 1000, "o2_e": 1000}
REMOVED_REACTIONS = ("ENO", "CS", "RPI", "FRUpts2", "EX_fru_e", "D_LACt2", "EX_lac__D_e", "ACt2r")
EXTRA_REACTIONS = {
    "ENO2": "2pg_c + adp_c + h_c + pi_c --> pep_c + atp_c + 2 h2o_c",  # could replace ENO, but leaks one ATP
    "CITL": "ac_c + oaa_c + atp_c + h2o_c --> cit_c + adp_c + pi_c + h_c",  # could replace CS
    "FREE": "fdp_c + adp_c + h_c --> f6p_c + atp_c",
    "PGMT": "g6p_c + adp_c + h_c + pi_c --> f6p_c + atp_c + h2o_c",  # leaks ATP together with PGI
    "HEXP": "pep_c + h2o_c <=> pyr_c + pi_c",  # safe forwards; backwards it leaks ATP together with PYK
    "DOUBLE": "pyr_c --> 2 lac__D_c",
}


@cache
def load_cobra_textbook():
    return cobra.io.load_model("textbook")


def import_cobra_model(model):
    return read_upload(Upload(cobra.io.to_json(model).encode()), ReadOptions(), ReadLimits())


def copy_with_reactions(model, equations):
    model = model.copy()
    for id, equation in equations.items():
        model.add_reactions([cobra.Reaction(id)])
        model.reactions.get_by_id(id).reaction = equation
    return model


class FillScenario:
    def __init__(
        self, removed=REMOVED_REACTIONS, extra=EXTRA_REACTIONS, removed_from_pool=(), modify_draft=lambda draft: draft
    ):
        draft, pool = load_cobra_textbook().copy(), copy_with_reactions(load_cobra_textbook(), extra)
        draft.remove_reactions(list(removed), remove_orphans=True)
        pool.remove_reactions(list(removed_from_pool))
        self.draft = import_cobra_model(modify_draft(draft))
        settings = TrainingSettings(evaluate=False, epochs=1)
        self.predictor = load_predictor(
            train_model(self.draft.hypergraph, settings, import_cobra_model(pool).hypergraph), self.draft.hypergraph
        )

    def export_to_cobra(self, accepted):
        child = extend_hypergraph(self.draft.hypergraph, self.draft.source, accepted, [], [], ReadLimits())
        return cobra.io.read_sbml_model(
            io.StringIO(export_hypergraph(child.hypergraph, child.source, None, "sbml").content.decode())
        )

    def run_fill(self, **settings):
        accepted, report = fill_draft(self.predictor, FillSettings(**{"top": 0} | settings))
        return self.export_to_cobra(accepted), report


@pytest.fixture(scope="module")
def non_growing_scenario():
    return FillScenario()


@pytest.fixture(scope="module")
def growing_scenario():
    return FillScenario(removed=REMOVED_REACTIONS[3:])


@pytest.fixture(scope="module")
def no_objective_scenario():
    def remove_objective(draft):
        draft.objective = {}
        return draft

    return FillScenario(modify_draft=remove_objective)


def make_condition(source, **overrides):
    return {"name": source, "medium": SALTS | {source: 10}} | overrides


def simulate_growth(model, medium=None):
    with model:
        if medium is not None:
            model.medium = medium
        return model.slim_optimize(error_value=0)


def measure_atp_leak(model):
    with model:
        for reaction in model.boundary:
            reaction.bounds = 0, 0
        model.reactions.ATPM.bounds = 0, 1
        model.objective = "ATPM"
        return model.slim_optimize()


def index_by_id(entries):
    return {entry["id"]: entry for entry in entries}


def test_fill_restores_growth_with_only_required_additions(non_growing_scenario):
    model, report = non_growing_scenario.run_fill()
    [result] = report["conditions"]
    assert (result["before"], result["met"]) == (0, True)
    assert simulate_growth(model) == pytest.approx(result["after"], abs=1e-6)
    assert result["after"] > 0.1
    assert measure_atp_leak(model) < 1e-6
    for addition in report["added"]:
        reaction = model.reactions.get_by_id(addition["id"])
        assert reaction.bounds == (addition["lower_bound"], addition["upper_bound"])
        assert addition["needed_for"] == [result["name"]]
        assert addition["blocked_without"]
        with model:
            reaction.knock_out()
            assert simulate_growth(model) < 0.01


def test_fill_selects_by_weight_and_lists_alternative(non_growing_scenario):
    for preferred, other in ("CS", "CITL"), ("CITL", "CS"):
        added = index_by_id(
            non_growing_scenario.run_fill(weights={preferred: 900, "RPI": 0.001, "ENO": 0.001})[1]["added"]
        )
        assert other not in added
        assert [alternative["id"] for alternative in added[preferred]["alternatives"]] == [other]


def test_fill_repairs_other_precursors_when_one_is_blocked(non_growing_scenario):
    model, report = non_growing_scenario.run_fill(forbid=["R_CS", "CITL", "no_such"])
    [result] = report["conditions"]
    assert not result["met"]
    assert {"glu__L_c", "gln__L_c"} & set(result["blocked_precursors"])
    assert simulate_growth(model) < 1e-6
    assert simulate_growth(copy_with_reactions(model, {"CS": load_cobra_textbook().reactions.CS.reaction})) > 0.1
    assert "no_such" in " ".join(report["notes"])


def test_fill_reports_missing_nutrient(growing_scenario):
    medium = {node: amount for node, amount in make_condition("glc__D_e")["medium"].items() if node != "pi_e"}
    [result] = growing_scenario.run_fill(conditions=[{"medium": medium | {"unobtainium": 1}}])[1]["conditions"]
    assert (result["met"], result["missing_nutrients"]) == (False, ["pi_e"])
    assert result["unknown_compounds"] == ["unobtainium"]


def test_fill_adds_nothing_to_growing_draft(growing_scenario):
    _, report = growing_scenario.run_fill()
    assert report["added"] == []
    assert report["conditions"][0]["after"] == report["conditions"][0]["before"] > 0


def test_fill_adds_transporter_and_closed_exchange_for_new_nutrient(growing_scenario):
    model, report = growing_scenario.run_fill(conditions=[make_condition("fru"), make_condition("EX_glc__D_e")])
    assert {id: entry["reason"] for id, entry in index_by_id(report["added"]).items()} == {
        "FRUpts2": "growth",
        "EX_fru_e": "exchange",
    }
    assert model.reactions.EX_fru_e.lower_bound == 0
    assert model.medium == load_cobra_textbook().medium
    for result in report["conditions"]:
        assert simulate_growth(model, result["medium"]) == pytest.approx(result["after"], abs=1e-6)
        assert result["after"] > 0.5


def test_fill_respects_no_growth_condition(growing_scenario):
    acetate = {"EX_ac_e": 10} | {f"EX_{node}": amount for node, amount in SALTS.items()}
    assert simulate_growth(growing_scenario.run_fill(top=20)[0], acetate) > 0.1
    model, report = growing_scenario.run_fill(
        conditions=[make_condition("ac_e", grows=False), make_condition("glc__D_e", grows=False)], top=20
    )
    assert simulate_growth(model, acetate) < 1e-6
    assert model.reactions.ACt2r.reaction == "ac_c + h_c --> ac_e + h_e"
    assert [result["met"] for result in report["conditions"]] == [True, False]


@pytest.mark.parametrize(("positive_count", "expected"), [(1, [True, False, True]), (2, [True, True, True, False])])
def test_fill_resolves_conflict_to_meet_most_conditions(growing_scenario, positive_count, expected):
    positives = [make_condition("ac_e"), {"medium": SALTS | {"ac_e": 15}}][:positive_count]
    conditions = [make_condition("glc__D_e"), *positives, {"medium": SALTS | {"ac_e": 20}, "grows": False}]
    _, report = growing_scenario.run_fill(conditions=conditions)
    assert [result["met"] for result in report["conditions"]] == expected


def test_fill_never_returns_dead_model_for_negative_conditions(non_growing_scenario):
    negatives = [make_condition(source, grows=False) for source in ("pyr_e", "akg_e", "mal__L_e")]
    model, report = non_growing_scenario.run_fill(conditions=[make_condition("glc__D_e"), *negatives])
    assert report["conditions"][0]["met"]
    assert simulate_growth(model) > 0.1


def test_fill_enables_requested_secretion(growing_scenario):
    model, report = growing_scenario.run_fill(conditions=[{"secretes": ["lac__D"]}])
    assert index_by_id(report["added"]).keys() == {"D_LACt2", "EX_lac__D_e"}
    model.reactions.EX_lac__D_e.lower_bound = 1
    assert simulate_growth(model) > 0.1


@pytest.mark.parametrize(("glucose", "biomass_grams"), [(10, 400), (0.05, 1)])
def test_fill_adds_no_leak_to_slow_growing_draft(glucose, biomass_grams):
    def slow_down_growth(draft):
        draft.reactions.ATPM.lower_bound = 0
        biomass = draft.reactions.Biomass_Ecoli_core
        biomass *= biomass_grams
        return draft

    medium = SALTS | {"glc__D_e": glucose}
    model, report = FillScenario(modify_draft=slow_down_growth).run_fill(conditions=[{"medium": medium}])
    assert report["conditions"][0]["met"]
    assert 1e-4 < simulate_growth(model, {f"EX_{id}": amount for id, amount in medium.items()}) < 0.01
    assert measure_atp_leak(model) < 1e-6


def test_fill_accepts_objective_override(growing_scenario):
    model, report = growing_scenario.run_fill(objective="EX_ac_e", min_growth=1)
    assert index_by_id(report["added"]).keys() == {"ACt2r"}
    model.objective = "EX_ac_e"
    assert simulate_growth(model) == pytest.approx(report["conditions"][0]["after"])


def test_fill_by_rank_adds_no_leak(growing_scenario):
    assert measure_atp_leak(copy_with_reactions(load_cobra_textbook(), {"PGMT": EXTRA_REACTIONS["PGMT"]})) > 0.5
    model, report = growing_scenario.run_fill(top=20)
    assert measure_atp_leak(model) < 1e-6
    rejection = index_by_id(report["passed_over"])["PGMT"]
    assert rejection["reason"] == "energy"
    assert {step["id"] for step in rejection["cycle"]["steps"]} >= {"PGMT"}
    assert {metabolite.id for metabolite in model.reactions.HEXP.reactants} == {"pep_c", "h2o_c"}
    assert model.reactions.HEXP.lower_bound == 0
    assert model.reactions.D_LACt2.bounds == (-1000, 1000)
    assert "DOUBLE" not in model.reactions


def test_review_rejects_leak_unless_forced(growing_scenario):
    accepted, review = review_suggestions(growing_scenario.predictor, ["PGMT", "HEXP", "FRUpts2", "DOUBLE"])
    assert not review["safe"]
    assert {id: entry["reason"] for id, entry in index_by_id(review["refused"]).items()}.keys() == {"PGMT", "DOUBLE"}
    assert index_by_id(review["added"])["HEXP"]["warnings"]
    assert measure_atp_leak(growing_scenario.export_to_cobra(accepted)) < 1e-6
    assert (
        measure_atp_leak(
            growing_scenario.export_to_cobra(review_suggestions(growing_scenario.predictor, ["PGMT"], force=True)[0])
        )
        > 0.5
    )
    assert review_suggestions(growing_scenario.predictor, ["HEXP", "FRUpts2"])[1]["safe"]


def test_review_detects_mass_leak_without_formulae():
    def remove_formulae(draft):
        for metabolite in draft.metabolites:
            metabolite.formula = None
        return draft

    scenario = FillScenario(removed=["FRUpts2"], extra={"COPY": "ac_e --> 2 ac_c"}, modify_draft=remove_formulae)
    [rejection] = review_suggestions(scenario.predictor, ["COPY"])[1]["refused"]
    assert rejection["reason"] in ("mass", "energy")
    assert "COPY" in {step["id"] for step in rejection["cycle"]["steps"]}


def test_fill_reports_draft_cycle_without_rejecting_additions():
    scenario = FillScenario(
        modify_draft=lambda draft: copy_with_reactions(draft, {"PGMT": EXTRA_REACTIONS["PGMT"]}), extra={}
    )
    model, report = scenario.run_fill()
    assert report["conditions"][0]["met"]
    assert report["passed_over"] == []
    [cycle] = report["draft_cycles"]
    assert (cycle["kind"], cycle["makes"][0]) == ("energy", "atp_c")
    assert simulate_growth(model) > 0.1


def test_review_rejects_energy_from_unlimited_nutrients():
    lithotrophy = {"AMO": "2 nh4_c + 3 nad_c --> n2_c + 3 nadh_c + 5 h_c"}
    scenario = FillScenario(
        removed=["FRUpts2"],
        extra=lithotrophy,
        modify_draft=lambda draft: copy_with_reactions(draft, {"DM_n2": "n2_c -->"}),
    )
    [rejection] = review_suggestions(scenario.predictor, ["AMO"])[1]["refused"]
    assert rejection["reason"] == "runaway"
    model = scenario.export_to_cobra(review_suggestions(scenario.predictor, ["AMO"], force=True)[0])
    assert measure_atp_leak(model) < 1e-6
    model.objective = "ATPM"
    assert simulate_growth(model, {f"EX_{node}": amount for node, amount in SALTS.items()}) > 100


@pytest.mark.parametrize(
    ("settings", "message_pattern"),
    [
        ({"objective": "NOPE"}, "'NOPE' is not a reaction of the draft. It may be Biomass_Ecoli_core"),
        ({"conditions": [{"name": "soup", "medium": {"noodle": 1}}]}, "'soup' matches nothing.*'noodle'"),
        ({"conditions": [{"secretes": ["gold"]}]}, "'gold' is to be secreted"),
        ({"weights": {"b0001": 3}}, "None of the weights.*b0001"),
    ],
)
def test_validate_fill_rejects_invalid_settings(growing_scenario, settings, message_pattern):
    with pytest.raises(InvalidInputError, match=message_pattern):
        validate_fill(growing_scenario.predictor, FillSettings(**settings))


def test_fill_without_objective_adds_by_rank_and_rejects_conditions(no_objective_scenario):
    _, report = fill_draft(no_objective_scenario.predictor, FillSettings(top=3))
    assert [addition["reason"] for addition in report["added"]] == ["rank"] * 3
    with pytest.raises(InvalidInputError, match="no objective"):
        validate_fill(no_objective_scenario.predictor, FillSettings(conditions=[make_condition("glc__D_e")]))


@pytest.mark.parametrize(
    ("format", "load"),
    [("sbml", cobra.io.read_sbml_model), ("cobra", cobra.io.from_json), ("yaml", cobra.io.from_yaml)],
)
def test_fill_exports_requested_objective_if_draft_has_none(no_objective_scenario, format, load):
    accepted, report = fill_draft(no_objective_scenario.predictor, FillSettings(top=0, objective="Biomass_Ecoli_core"))
    document = export_hypergraph(no_objective_scenario.draft.hypergraph, None, None, format).content
    draft = read_upload(Upload(document), ReadOptions(), ReadLimits())
    child = extend_hypergraph(draft.hypergraph, draft.source, accepted, [], [], ReadLimits())
    model = load(export_hypergraph(child.hypergraph, child.source, None, format).content.decode())
    assert simulate_growth(model) == pytest.approx(report["conditions"][0]["after"]) != 0


def test_fill_returns_valid_result_on_timeout(non_growing_scenario):
    _, report = non_growing_scenario.run_fill(time_limit=1e-9)
    assert (report["timed_out"], report["added"], report["conditions"][0]["met"]) == (True, [], False)


def test_fill_adds_no_suggestions_by_default(growing_scenario):
    _, report = growing_scenario.run_fill(top=None)
    assert report["added"] == []
    assert "ACt2r" in index_by_id(report["leads"])


@pytest.mark.parametrize("min_growth", [5, 1e30])
def test_fill_repairs_and_reports_highest_rate_for_unreachable_target(non_growing_scenario, min_growth):
    model, report = non_growing_scenario.run_fill(min_growth=min_growth, forbid=["ENO2", "FREE", "PGMT"])
    [result] = report["conditions"]
    assert not result["met"]
    assert 0.1 < simulate_growth(model) <= result["max_growth"] + 1e-6
    assert result["max_growth"] < 60 / 42  # mmol of carbon in the medium, and in a gram of biomass


def test_fill_repairs_for_tiny_target(non_growing_scenario):
    assert simulate_growth(non_growing_scenario.run_fill(min_growth=1e-9)[0]) > 0.1


def test_fill_resolves_names_and_never_meets_unmatched_row(growing_scenario):
    conditions = [
        make_condition("glucose"),
        make_condition("acetic acid"),
        make_condition("EX_pyr_m"),
        make_condition("unobtainium", grows=False),
        {"medium": SALTS | {"glc__D_e": 10, "kryptonite": 1}, "source": "kryptonite"},
    ]
    results = growing_scenario.run_fill(conditions=conditions)[1]["conditions"]
    assert [result["met"] for result in results] == [True, True, True, False, False]
    assert [list(result["medium"].keys() - {f"EX_{id}" for id in SALTS}) for result in results[:3]] == [
        ["EX_glc__D_e"],
        ["EX_ac_e"],
        ["EX_pyr_e"],
    ]


def test_fill_applies_medium_as_cobra_does():
    def modify_bounds(draft):
        draft = copy_with_reactions(draft, {"EX_glc_REV": "--> glc__D_e"})
        draft.reactions.EX_glc__D_e.lower_bound = 0
        draft.reactions.EX_etoh_e.lower_bound = 2
        draft.reactions.Biomass_Ecoli_core.lower_bound = 0.1
        return draft

    model, report = FillScenario(["ENO"], {}, modify_draft=modify_bounds).run_fill(
        conditions=[make_condition("glc__D")]
    )
    [result] = report["conditions"]
    assert result["met"]
    assert result["medium"].keys() & {"EX_glc_REV", "EX_glc__D_e"} == {"EX_glc_REV"}
    assert simulate_growth(model, result["medium"]) == pytest.approx(result["after"], abs=1e-6)
    assert result["after"] < simulate_growth(load_cobra_textbook()) - 0.05


@pytest.fixture(scope="module")
def sulfate_scenario():
    """A draft whose biomass needs sulfate, which the pool can make from sulfide only with O2."""
    compounds = {"so4": "O4S", "h2s": "H2S", "glc__D": "C6H12O6"}

    def add_sulfur(model):
        for id, formula in compounds.items():
            nodes = [cobra.Metabolite(f"{id}_{location}", formula, compartment=location) for location in "ce"]
            model.add_metabolites([node for node in nodes if node.id not in model.metabolites])
        model = copy_with_reactions(model, {"EX_so4_e": "so4_e -->", "EX_h2s_e": "h2s_e -->"})
        model = copy_with_reactions(model, {"SO4t": "so4_e --> so4_c", "H2St": "h2s_e --> h2s_c"})
        model.reactions.Biomass_Ecoli_core.add_metabolites({"so4_c": -0.004})
        return copy_with_reactions(model, {"GLCt": "glc__D_e --> glc__D_c"})

    extra = {
        "H2SO": "h2s_c + 2 o2_c --> so4_c + 2 h_c",
        "NOX": "2 nadh_c + 2 h_c + o2_c <=> 2 nad_c + 2 h2o_c",
        "HEX1": "glc__D_c + atp_c <=> g6p_c + adp_c + h_c",
        "LDH_NADP": "lac__D_c + nadp_c --> pyr_c + nadph_c + h_c",
    }
    return FillScenario(["LDH_D"], extra, modify_draft=add_sulfur)


def make_sulfide_condition(**uptakes):
    return {"medium": SALTS | {"glc__D_e": 10, "h2s_e": 10} | uptakes}


def test_fill_names_missing_mineral_and_adds_no_oxygen_reaction_if_anoxic(sulfate_scenario):
    model, report = sulfate_scenario.run_fill(conditions=[make_sulfide_condition(o2_e=0)], top=10)
    [result] = report["conditions"]
    assert (result["met"], result["missing_nutrients"]) == (False, ["so4_e"])
    assert report["added"]
    assert not any("o2_c" in addition["nodes"] for addition in report["added"])
    assert simulate_growth(model, result["medium"] | {"EX_so4_e": 1}) > 0.1


def test_fill_opens_no_direction_that_makes_oxygen_or_uphill_atp(sulfate_scenario):
    model, _ = sulfate_scenario.run_fill(conditions=[make_sulfide_condition(so4_e=1)], top=10)
    for id, substrate in ("NOX", "o2_c"), ("HEX1", "atp_c"):
        reaction = model.reactions.get_by_id(id)
        assert reaction.lower_bound == 0
        assert reaction.get_coefficient(substrate) < 0


def test_review_rejects_second_version_of_step(sulfate_scenario):
    model = sulfate_scenario.export_to_cobra(review_suggestions(sulfate_scenario.predictor, ["LDH_D", "LDH_NADP"])[0])
    versions = [reaction for reaction in model.metabolites.lac__D_c.reactions if reaction.id.startswith("LDH")]
    oxidises_lactate = [reaction.reversibility or reaction.get_coefficient("lac__D_c") < 0 for reaction in versions]
    assert sum(oxidises_lactate) == 1


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"maximise": False}, "minimised_objective"),
        ({"unsupported_constraints": ["the coupling constraint c1"]}, "unsupported_constraints"),
    ],
)
def test_validate_draft_rejects_model_that_cannot_be_simulated(growing_scenario, fields, code):
    with pytest.raises(InvalidInputError) as raised:
        validate_draft(replace(growing_scenario.draft.hypergraph, **fields), FillSettings())
    assert raised.value.code == code


def test_fill_rejects_unbounded_growth(growing_scenario):
    draft = growing_scenario.draft.hypergraph
    bounds = np.where(draft.flux_bounds * (-1, 1) > 0, (-np.inf, np.inf), draft.flux_bounds)
    predictor = load_predictor(growing_scenario.predictor.context.model, replace(draft, bounds=bounds))
    with pytest.raises(InvalidInputError) as raised:
        fill_draft(predictor, FillSettings())
    assert raised.value.code == "unbounded_growth"


def test_fill_by_rank_reports_reaction_that_contradicts_draft():
    def remove_formulae(draft):
        for metabolite in draft.metabolites:
            metabolite.formula = None
        return draft

    extra = {"SPLIT": "pyr_c --> half_c", "MERGE": "half_c --> 2 lac__D_c"}
    _, report = FillScenario(["FRUpts2"], extra, modify_draft=remove_formulae).run_fill(top=10)
    rejected = {entry["id"] for entry in report["passed_over"] if entry["reason"] == "unbalanced"}
    assert rejected & extra.keys()
    assert not rejected & (index_by_id(report["added"]).keys() | index_by_id(report["leads"]).keys())

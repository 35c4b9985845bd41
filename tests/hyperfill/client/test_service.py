import pickle
import sys
from contextlib import nullcontext
from types import ModuleType

import pytest

import hyperfill
from hyperfill.client import responses
from hyperfill.client.options import FillOptions, ReadOptions, TrainingOptions

FAST_TRAINING_OPTIONS = {"epochs": 2, "evaluate": False}


def test_client_types_match_openapi_schema(http):
    document = http.request_json("GET", "/openapi.json")

    def get_request_fields(path):
        return document["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]["properties"]

    for result_type in responses.Score, responses.Direction, responses.Completion, responses.Suggestion:
        assert (
            result_type.__annotations__.keys()
            == document["components"]["schemas"][result_type.__name__]["properties"].keys()
        )
    assert TrainingOptions.__annotations__.keys() == get_request_fields("/hypergraphs/{id}/models").keys() - {"name"}
    assert FillOptions.__annotations__.keys() >= get_request_fields("/fills").keys() - {
        *("name", "model", "hypergraph", "training"),
        *TrainingOptions.__annotations__,
    }
    upload_parameters = {
        parameter["name"]
        for parameter in document["paths"]["/hypergraphs"]["post"]["parameters"]
        if parameter["in"] == "query"
    }
    assert ReadOptions.__annotations__.keys() == upload_parameters - {"name", "train", "dry_run", "pool", "references"}


def test_fill_returns_new_cobra_model_that_grows(service_url, core_model, gapped_directory):
    draft = core_model.copy()
    draft.remove_reactions(["CS", "ACONTa"], remove_orphans=True)
    media = {"air": core_model.medium, "no air": core_model.medium | {"EX_o2_e": 0}}
    result = hyperfill.fill(
        draft, medium=media, pool=gapped_directory / "pool.xml", top=0, url=service_url, **FAST_TRAINING_OPTIONS
    )
    assert sorted(result.added.id) == ["ACONTa", "CS"]
    assert "CS" not in draft.reactions
    assert result.model.metabolites.cit_c.formula == "C6H5O7"
    for condition in result.conditions.itertuples():
        result.model.medium = result.media[condition.name]
        assert (condition.before, condition.after) == pytest.approx((0, result.model.slim_optimize()), abs=1e-4)
        assert condition.after > 0.1
    with pytest.raises(hyperfill.HyperfillError, match="closed"):
        result.hypergraph.export()


def test_fill_rejects_custom_solver_constraints(service_url, core_model, gapped_directory):
    draft = core_model.copy()
    draft.add_cons_vars(draft.problem.Constraint(draft.reactions.ICDHyr.flux_expression, ub=0, name="mine"))
    with pytest.raises(hyperfill.HyperfillError, match=r"custom solver constraints \(mine\)"):
        hyperfill.fill(draft, pool=gapped_directory / "pool.xml", url=service_url)


def test_unmet_fill_raises_with_partial_result(gapped_model):
    with pytest.raises(hyperfill.UnmetConditionsError) as error_info:
        gapped_model.fill(top=0, forbid="CS", objective="ICDHyr", min_growth=1)
    result = error_info.value.fill
    assert list(result.conditions.met) == [False]
    assert result.added[["id", "why"]].empty
    assert result.model.reactions.ICDHyr.objective_coefficient == 1
    assert pickle.loads(pickle.dumps(error_info.value)).detail == error_info.value.detail


@pytest.mark.parametrize(
    ("outcomes", "table_row_count", "is_failure"),
    [
        ([(True, True), (True, False)], 0, True),  # one of two media
        ([(True, True), (True, False)], 2, False),  # one of two positive rows
        ([(True, False), (False, True)], 2, True),  # only a negative row is met
        ([(True, False), (True, True)], 1, True),  # a medium beside a table
        ([(False, False)], 1, False),  # no positive row
    ],
)
def test_fill_wait_requires_every_medium_and_one_positive_row(outcomes, table_row_count, is_failure):
    conditions = [{"name": "c", "grows": grows, "met": met, "why": "Blocked."} for grows, met in outcomes]
    fill = hyperfill.Fill(None, {"status": "ready", "conditions": conditions}, table_row_count)
    with pytest.raises(hyperfill.UnmetConditionsError) if is_failure else nullcontext():
        assert fill.wait() is fill


def test_accept_unsafe_suggestion_raises_with_verdict(gapped_model):
    with pytest.raises(hyperfill.UnsafeAdditionError) as error_info:
        gapped_model.accept(["CS", "FREE"])
    assert error_info.value.verdict == gapped_model.review(["CS", "FREE"])
    assert [rejection["id"] for rejection in error_info.value.verdict["refused"]] == ["FREE"]


def test_fill_validates_options_before_storing(client, http, gapped_directory):
    initial_counts = http.count_resources()
    with pytest.raises(TypeError, match="'meduim'"):
        client.fill(gapped_directory / "draft.xml", meduim="M9")
    with pytest.raises(hyperfill.HyperfillError, match=r"'M10'.* M9,"):
        client.fill(gapped_directory / "draft.xml", medium="M10")
    with pytest.raises(hyperfill.HyperfillError, match=r"filled\.docx"):
        client.fill(gapped_directory / "draft.xml", output="filled.docx")
    assert http.count_resources() == initial_counts


def test_progress_prints_line_in_notebook(client, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", ModuleType("ipykernel"))
    with client.progress("Training") as advance:
        advance(0.5, None)
    assert "\rTraining ███████████████░░░░░░░░░░░░░░░ 50%" in capsys.readouterr().out


def test_missing_optional_package_is_named_in_error(client, gapped_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(hyperfill.HyperfillError, match="pip install pandas"):
        gapped_model.suggest(1).to_pandas()

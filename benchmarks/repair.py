"""Remove reactions from curated models, and compare the repair with CarveMe's MILP.

Usage: `python -m benchmarks.repair DATA`. hyperfill gets all of BiGG as the pool, and the catalogue's references of
other genera. CarveMe gets its own bacterial universe, a quarter of that size, plus the removed reactions. cobra
evaluates both results.
"""

import argparse
import logging
import tempfile
import time
import warnings
from importlib.resources import files
from pathlib import Path
from random import Random
from statistics import mean
from typing import NamedTuple

import cobra
import reframed
from carveme.reconstruction.gapfilling import gapFill, merge_models
from reframed.solvers.scip_solver import SCIPSolver

from app import catalogue
from app.formats import ReadLimits, ReadOptions, Upload, export_hypergraph, extend_hypergraph, read_upload
from benchmarks.measurement import find_data_file, print_table
from models.gapfilling.fill import fill_draft
from models.gapfilling.schemas import FillSettings
from models.learning.settings import TrainingSettings
from models.predictor import load_predictor
from models.training import train_model

GENERA = {
    "iJO1366": ("Escherichia", "Shigella"),  # Shigella is phylogenetically E. coli
    "iYO844": ("Bacillus",),
    "iAF692": ("Methanosarcina",),
    "iMM904": ("Saccharomyces",),
}
MIN_RATE, MAX_RATE = 0.1, 10  # relative to the intact model's growth rate
MILP_TIMEOUT_SECONDS = 60

MetaboliteSet = frozenset[str]


class RepairResult(NamedTuple):
    f1: float
    seconds: float


class RepairCase(NamedTuple):
    draft: Path
    kept: set[MetaboliteSet]
    removed: set[MetaboliteSet]
    essential: set[MetaboliteSet]  # subset of `removed`
    growth: float  # growth rate of the intact model


class TimeLimitedSolver(SCIPSolver):  # type: ignore[misc]
    """SCIP with a time limit. CarveMe overrides the limit only if the solver has the original class name."""

    def __init__(self, model: reframed.CBModel) -> None:
        super().__init__(model)
        self.problem.setParam("limits/time", MILP_TIMEOUT_SECONDS)
        self.problem.setParam("limits/gap", 0.001)


def get_metabolite_set(reaction: cobra.Reaction) -> MetaboliteSet:
    return frozenset(metabolite.id for metabolite in reaction.metabolites)


def get_internal_reaction_sets(model: cobra.Model) -> set[MetaboliteSet]:
    internal_reactions = (r for r in model.reactions if r.reactants and r.products and r.id != "ATPM")
    return {get_metabolite_set(reaction) for reaction in internal_reactions if "biomass" not in reaction.id.lower()}


def make_repair_case(intact_model: cobra.Model, fraction: float, seed: int, file: Path) -> RepairCase:
    metabolite_sets = sorted(get_internal_reaction_sets(intact_model), key=sorted)
    removed = set(Random(seed).sample(metabolite_sets, round(fraction * len(metabolite_sets))))
    essential = set()
    for nodes in removed:
        with intact_model:
            for reaction in intact_model.metabolites.get_by_id(min(nodes)).reactions:
                if get_metabolite_set(reaction) == nodes:
                    reaction.knock_out()
            if intact_model.slim_optimize(error_value=0) < 1e-4:
                essential.add(nodes)
    draft = intact_model.copy()
    draft.remove_reactions([r for r in draft.reactions if get_metabolite_set(r) in removed], remove_orphans=True)
    cobra.io.write_sbml_model(draft, str(file))
    return RepairCase(file, set(metabolite_sets) - removed, removed, essential, intact_model.slim_optimize())


def compute_repair_f1(filled: cobra.Model, case: RepairCase) -> float:
    """Return the F1 of precision over the removed reactions and recall over the essential ones.

    Return 0 unless the relative growth rate of `filled` is between `MIN_RATE` and `MAX_RATE`.
    """
    added = get_internal_reaction_sets(filled) - case.kept
    precision = len(added & case.removed) / max(len(added), 1)
    recall = len(added & case.essential) / max(len(case.essential), 1)
    grows = MIN_RATE - 1e-6 <= filled.slim_optimize(error_value=0) / case.growth <= MAX_RATE
    return float(grows * 2 * precision * recall / max(precision + recall, 1e-9))


def repair_with_hyperfill(
    case: RepairCase, genera: tuple[str, ...], seed: int, output: Path
) -> tuple[RepairResult, float]:
    """Return the repair result and the training time in seconds."""
    draft = read_upload(Upload(case.draft.read_bytes()), ReadOptions(), ReadLimits())
    references = [reference for reference in catalogue.load_references() if not reference.name.startswith(genera)]
    start = time.perf_counter()
    model = train_model(draft.hypergraph, TrainingSettings(seed=seed), catalogue.load_pool(), references=references)
    training_end = time.perf_counter()
    accepted, _ = fill_draft(
        load_predictor(model, draft.hypergraph), FillSettings(top=0, min_growth=MIN_RATE * case.growth)
    )
    seconds = time.perf_counter() - training_end
    child = extend_hypergraph(draft.hypergraph, draft.source, accepted, [], [], ReadLimits())
    output.write_bytes(export_hypergraph(child.hypergraph, child.source, None, "sbml").content)
    return RepairResult(compute_repair_f1(cobra.io.read_sbml_model(str(output)), case), seconds), training_end - start


def repair_with_carveme(case: RepairCase, intact_model_path: Path) -> RepairResult:
    bacteria = reframed.load_cbmodel(str(files("carveme") / "data/generated/universe_bacteria.xml.gz"), flavor="bigg")
    universe = merge_models(reframed.load_cbmodel(str(intact_model_path), flavor="bigg"), bacteria)
    draft = reframed.load_cbmodel(str(case.draft), flavor="bigg")
    for id in set(universe.reactions) - set(draft.reactions):
        if id.startswith("R_EX"):
            universe.set_flux_bounds(id, lb=0)
    start = time.perf_counter()
    solver = TimeLimitedSolver(merge_models(draft, universe, inplace=False))
    try:
        gapFill(draft, universe, min_growth=MIN_RATE * case.growth, solver=solver)
    except RuntimeError:  # no solution within the time limit
        return RepairResult(0, time.perf_counter() - start)
    seconds = time.perf_counter() - start
    return RepairResult(compute_repair_f1(apply_carveme_additions(case.draft, draft), case), seconds)


def apply_carveme_additions(draft: Path, filled: reframed.CBModel) -> cobra.Model:
    """Return `draft` plus CarveMe's additions as a cobra model.

    CarveMe's own SBML is unsuitable, because cobra opens every exchange reaction when it reads such a file.
    """
    model = cobra.io.read_sbml_model(str(draft))
    for id, added in filled.reactions.items():
        if id.removeprefix("R_") not in model.reactions:
            reaction = cobra.Reaction(
                id.removeprefix("R_"), lower_bound=max(added.lb, -1000), upper_bound=min(added.ub, 1000)
            )
            model.add_reactions([reaction])
            amounts = added.stoichiometry.items()
            reaction.add_metabolites({cobra.Metabolite(node.removeprefix("M_")): amount for node, amount in amounts})
    return model


def compare_repairs(data_directory: Path, name: str, fraction: float, seeds: list[int], directory: Path) -> list[str]:
    path = find_data_file(data_directory, f"{name}.xml")
    intact_model = cobra.io.read_sbml_model(str(path))
    hyperfill_runs, training_times, carveme_runs = [], [], []
    for seed in seeds:
        case = make_repair_case(intact_model, fraction, seed, directory / "draft.xml")
        run, training_seconds = repair_with_hyperfill(case, GENERA[name], seed, directory / "ours.xml")
        hyperfill_runs.append(run)
        training_times.append(training_seconds)
        carveme_runs.append(repair_with_carveme(case, path))
    hyperfill_mean, carveme_mean = (
        RepairResult(*map(mean, zip(*runs, strict=True))) for runs in (hyperfill_runs, carveme_runs)
    )
    times = [f"{seconds:.1f} s" for seconds in (mean(training_times), hyperfill_mean.seconds, carveme_mean.seconds)]
    return [
        name,
        f"{hyperfill_mean.f1:.2f}",
        f"{carveme_mean.f1:.2f}",
        *times,
        f"{carveme_mean.seconds / hyperfill_mean.seconds:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", nargs="+", choices=GENERA, default=list(GENERA))
    parser.add_argument("--share", type=float, default=0.1)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    logging.getLogger("cobra").setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as directory:
        rows = [
            compare_repairs(arguments.data, name, arguments.share, arguments.seeds, Path(directory))
            for name in arguments.models
        ]
    print_table(
        ["Model", "Our F1", "CarveMe's F1", "Our training", "Our fill", "CarveMe's MILP", "Times as fast"], rows
    )


if __name__ == "__main__":
    main()

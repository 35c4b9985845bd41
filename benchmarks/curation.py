"""Count the top 100 suggestions for an early model that are in its curated successor.

Usage: `python -m benchmarks.curation DATA`. The pool is all of BiGG, and the references are the curated models of other
genera. With `--catalogue`, they are the catalogue's, and its gap model is fitted again without the draft's genus.

BiGG's pool contains reactions that only the successor has. "Transferable" therefore ranks only the reactions that some
reference has.
"""

import argparse
import gzip
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from app.catalogue import CATALOGUE
from benchmarks.datasets import read_hypergraph
from benchmarks.measurement import find_data_file, print_table
from models.chemistry.id_normalisation import unescape_sbml_id
from models.core.hypergraph import Hypergraph
from models.learning.metrics import compute_top_k_probabilities
from models.learning.settings import TrainingSettings
from models.pools.catalogue import Catalogue, CataloguePool, Domain
from models.pools.references import Reference
from models.predictor import load_predictor
from models.training import train_model

TOP_COUNT = 100
_SUGGESTION_COUNT = 2000


class ReactionUniverse:
    """BiGG's reactions, from which models are assembled by reaction id."""

    def __init__(self, hypergraph: Hypergraph) -> None:
        self.hypergraph = hypergraph
        self._rows = {hypergraph.get_edge_id(row): row for row in range(len(hypergraph.edges))}

    def build_model(self, directions_by_id: dict[str, str]) -> Hypergraph:
        """Build a model from `directions_by_id`, which maps each reaction id to `>`, `<` or `=`."""
        rows, directions = (
            np.array([self._rows[unescape_sbml_id(id)] for id in directions_by_id]),
            np.array(list(directions_by_id.values())),
        )
        edges = self.hypergraph.edges.select_rows(rows).swap_sides(directions == "<")
        used_nodes, nodes = np.unique(edges.nodes, return_inverse=True)
        edges = replace(edges, nodes=nodes.astype(np.int32), reversible=directions == "=")
        return Hypergraph(
            self.hypergraph.nodes.select_rows(used_nodes.tolist()),
            edges,
            self.hypergraph.pseudo[rows],
            list(directions_by_id),
        )

    def get_members(self, id: str) -> frozenset[str]:
        edges, ids = self.hypergraph.edges, self.hypergraph.nodes.ids
        return frozenset(ids[node] for node in edges.nodes[edges.get_entry_slice(self._rows[unescape_sbml_id(id)])])


def read_organisms(data_directory: Path) -> dict[str, Any]:
    organisms: dict[str, Any] = json.loads(gzip.decompress(find_data_file(data_directory, "organisms").read_bytes()))
    return organisms


def evaluate_frequency_baseline(
    universe: ReactionUniverse, case: dict[str, Any], references: list[dict[str, Any]]
) -> float:
    """Return the expected number of hits when reactions are ranked by the number of references that have them."""
    counts = Counter(
        members for reference in references for members in set(map(universe.get_members, reference["reactions"]))
    )
    candidates = list(counts.keys() - set(map(universe.get_members, case["reactions"])))
    curated_sets = set(map(universe.get_members, case["later_reactions"]))
    probabilities = compute_top_k_probabilities(np.array([counts[members] for members in candidates], float), TOP_COUNT)
    return float(probabilities[[members in curated_sets for members in candidates]].sum())


def exclude_genus(genus: str) -> Catalogue:
    """Return the catalogue without the references of `genus`, or the curated universes that derive from them."""
    source = CATALOGUE.load_pool("eukaryote")
    columns = [column for column, name in enumerate(source.reference_names) if name.split()[0] != genus]
    full_pool = replace(
        source,
        reference_names=[source.reference_names[column] for column in columns],
        flags=source.flags[:, columns],
        reference_sizes=source.reference_sizes[columns],
        is_eukaryote=source.is_eukaryote[columns],
        curated_directions=np.zeros_like(source.curated_directions),
    )
    pools: dict[Domain, CataloguePool] = {"eukaryote": full_pool, "prokaryote": full_pool.select_prokaryotic()}
    return Catalogue(pools.__getitem__, lambda domain: pools[domain].fit_weights(domain), tuple)


def evaluate_model(
    universe: ReactionUniverse,
    case: dict[str, Any],
    pool: Hypergraph | Catalogue,
    references: Iterable[Reference],
    seed: int,
) -> list[float]:
    """Return the transferable hit count, the plain hit count, and the sum of the top scores."""
    draft = universe.build_model(case["reactions"])
    settings = TrainingSettings(seed=seed, evaluate=False, suggest_only=True)
    predictor = load_predictor(train_model(draft, settings, pool, references=references), draft)
    suggestions = predictor.suggest_edges(_SUGGESTION_COUNT)[0]
    curated_sets = set(map(universe.get_members, case["later_reactions"]))
    transferable = [suggestion for suggestion in suggestions if suggestion["references"]]
    hit_counts = [
        sum(frozenset(suggestion["nodes"]) in curated_sets for suggestion in ranked[:TOP_COUNT])
        for ranked in (transferable, suggestions)
    ]
    return [*hit_counts, sum(suggestion["score"] for suggestion in suggestions[:TOP_COUNT])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--catalogue", action="store_true")
    arguments = parser.parse_args()
    universe, organisms = (
        ReactionUniverse(read_hypergraph(arguments.data, "bigg_universe")),
        read_organisms(arguments.data),
    )
    models = {name: universe.build_model(organism["reactions"]) for name, organism in organisms["references"].items()}
    metrics = {}
    for name, case in organisms["drafts"].items():
        other_genera = {
            name: other for name, other in organisms["references"].items() if other["genus"] != case["genus"]
        }
        if arguments.catalogue:  # its ranking does not depend on the seed
            catalogue = exclude_genus(case["genus"])
            runs = [evaluate_model(universe, case, catalogue, catalogue, 0)]
        else:
            references = [Reference(other, models[other]) for other in other_genera]
            runs = [evaluate_model(universe, case, universe.hypergraph, references, seed) for seed in arguments.seeds]
        baseline_hits = evaluate_frequency_baseline(universe, case, list(other_genera.values()))
        metrics[f"{name} → {case['later']}"] = [baseline_hits, *map(mean, zip(*runs, strict=True))]
    metrics["Mean"] = [*map(mean, zip(*metrics.values(), strict=True))]
    print_table(
        ["Draft → later model", "Counting", "Transferable", "Whole pool", "Sum of scores"],
        ([name, *(f"{value:.1f}" for value in values)] for name, values in metrics.items()),
    )


if __name__ == "__main__":
    main()

"""Uses E. coli core, and reaction SMILES made from templates. The expectations are model-labelled."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from rdkit import Chem

from models.chemistry import resolver
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes
from models.learning.dataset import Dataset
from models.learning.dataset_extension import extend_dataset
from models.learning.settings import TrainingSettings
from models.model import Model
from models.training import train_model
from tests.models.textbook import load_textbook

SETTINGS = TrainingSettings(epochs=2)
GROUPS = ["C", "CC", "CCC", "CC(C)C", "CCCF", "c1ccccc1", "Cc1ccccc1", "C1CCCC1", "CCOC", "c1ccc(Br)cc1"]


def build_reactions(equations, index):
    """Each equation is (reactants, products), with a node id repeated for each unit of its coefficient."""
    sizes = np.array([len(tail) + len(head) for tail, head in equations])
    nodes = np.array([index[node] for tail, head in equations for node in (*tail, *head)])
    signs = np.concatenate([[-1.0] * len(tail) + [1.0] * len(head) for tail, head in equations])
    return Hyperedges.from_sizes(sizes, nodes, signs).to_sorted()


@pytest.fixture(scope="module")
def core():
    model = Model.from_bytes(train_model(load_textbook(), SETTINGS).to_bytes())
    data = Dataset.from_hypergraph(load_textbook())
    scorer = model.load_scorer(data)

    def parse(*equations):
        sides = [[[f"{stem}_c" for stem in side.split()] for side in equation.split("->")] for equation in equations]
        return build_reactions(sides, data.nodes.index)

    return model, data, scorer, parse


def test_uphill_reaction_scores_near_zero_whatever_its_logit(core, monkeypatch):
    model, _, scorer, parse = core
    monkeypatch.setattr(scorer, "score_existence", lambda candidates: np.full(len(candidates), 50.0))
    reactions = parse("h2o h2o nad nad -> o2 nadh nadh h h", "o2 nadh nadh h h -> h2o h2o nad nad")
    uphill, downhill = model.compute_probabilities(scorer, reactions)
    assert uphill < 0.005
    assert 0.99 < downhill <= 1
    assert model.compute_probabilities(scorer, replace(reactions, reversible=np.ones(2, bool))).max() < 0.005
    assert model.compute_probabilities(scorer, reactions.to_undirected()).min() > 0.99


def test_orientation_follows_a_large_energy_and_is_antisymmetric(core):
    _, _, scorer, parse = core
    reactions = parse("o2 nadh nadh h h -> h2o h2o nad nad", "atp h2o h2o -> amp pi pi h h")
    logits = scorer.score_orientation(reactions)
    assert (logits > 2).all()
    np.testing.assert_allclose(scorer.score_orientation(reactions.swap_sides().to_sorted()), -logits, atol=1e-4)
    assert (scorer.score_reversibility(reactions) < 0).all()


def test_explanation_names_energy_and_a_similar_transformation_other_than_itself(core):
    _, data, scorer, parse = core
    reaction = parse("mal__L nad -> co2 nadh pyr")
    (explanation,) = scorer.explain_scores(reaction, "fakes")
    assert {"molecular structure", "Gibbs energy"} <= {item["kind"] for item in explanation.contributions}
    similar = explanation.similar_transformation
    assert similar.similarity == 1
    assert similar.edge not in (None, data.index.find_rows(reaction.keys)[0])


def test_score_is_independent_of_the_batch(core):
    model, data, scorer, _ = core
    candidates = Hyperedges.concatenate([data.edges, data.edges.to_undirected()])
    together = model.compute_probabilities(scorer, candidates)
    for row in range(0, len(candidates), 9):
        assert model.compute_probabilities(scorer, candidates.select_rows(slice(row, row + 1))) == together[row]


def test_model_without_structure_arrays_never_opens_the_table(core, monkeypatch):
    model, _, _, parse = core
    learned = {name: array for name, array in model.learned.items() if not name.startswith("structure.")}
    monkeypatch.setattr(resolver, "load_compound_table", None)
    scorer = replace(model, learned=learned).load_scorer(Dataset.from_hypergraph(load_textbook()))
    assert not scorer.uses_structures
    assert model.compute_probabilities(scorer, parse("h2o h2o nad nad -> o2 nadh nadh h h"))[0] > 0


def test_damaged_differences_are_rejected_on_load(core):
    model, data, _, _ = core
    offsets = model.learned["structure.differences.offsets"].copy()
    offsets[5] = 10**9
    with pytest.raises(ValueError, match="offsets"):
        replace(model, learned=model.learned | {"structure.differences.offsets": offsets}).load_scorer(data)


def canonicalise(*molecules):
    return [Chem.CanonSmiles(smiles) for smiles in molecules]


def make_acylation(acyl, amine, product_acyl=None):
    return canonicalise(f"ClC(=O){acyl}", f"N{amine}"), canonicalise(f"O=C({product_acyl or acyl})N{amine}")


def create_smiles_nodes(equations):
    ids = sorted({smiles for equation in equations for side in equation for smiles in side})
    return replace(Nodes.from_ids(ids), annotations=[{"smiles": [smiles]} for smiles in ids])


def test_reaction_smiles_model_judges_molecules_that_it_never_saw():
    stored = [make_acylation(acyl, amine) for acyl, amine in product(GROUPS, repeat=2)]
    nodes = create_smiles_nodes(stored)
    hypergraph = Hypergraph(nodes, build_reactions(stored, nodes.index), np.zeros(len(stored), bool))
    model, data = train_model(hypergraph, SETTINGS), Dataset.from_hypergraph(hypergraph)
    acyl, amine = "CCc1ccc(Cl)cc1", "CCCCS"
    correct = make_acylation(acyl, amine)
    candidates = [correct, (correct[0], ["[Xe]"]), make_acylation(acyl, amine, "CCc1ccccc1Cl")]
    extended = extend_dataset(data, create_smiles_nodes(candidates))
    scorer, reactions = (
        model.load_scorer(data).extend_nodes(extended),
        build_reactions(candidates, extended.nodes.index),
    )
    logits = scorer.score_existence(reactions)
    assert logits[0] > logits[1:].max() + 2
    assert scorer.score_orientation(reactions)[0] > 0
    assert scorer.score_existence(reactions.to_undirected()).argmax() == 0
    assert model.compute_probabilities(scorer, reactions).round().tolist() == [1, 0, 0]

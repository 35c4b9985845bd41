"""Synthetic organisms made of linear pathways. Relatives share most pathways, and the draft lacks some of its own."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

from models.core.errors import UntrainableError
from models.core.hyperedges import Hyperedges, Reaction
from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes
from models.learning.dataset import Dataset
from models.learning.logistic_regression import fit_logistic
from models.learning.settings import TrainingSettings
from models.model import Model
from models.pools.features import ReferenceFeatureExtractor, StructureFeatureExtractor
from models.pools.references import Reference, tabulate_references
from models.pools.sources import sample_patches
from models.predictor import load_predictor
from models.training import check_trainable, train_model

QUICK_SETTINGS = TrainingSettings(epochs=2, hidden_size=8)
UNEVALUATED_SETTINGS = TrainingSettings(epochs=1, hidden_size=4, evaluate=False)
STEP_COUNT, HUB_COUNT = 4, 6
CLADES = {"near": [*range(10), *range(10, 60)], "far": [*range(10), *range(60, 110)]}
MISSING_PATHWAYS, DRAFT_PATHWAYS = range(52, 60), range(52)


def make_pathway_step(pathway, index):
    """Return `(tail, head, reversible)` for one step. Its direction is predictable only from the references."""
    rng = np.random.default_rng([pathway, index])
    hubs = rng.choice(HUB_COUNT, 2, replace=False)
    compounds = [
        f"core{pathway % 20}",
        *(f"m{pathway}.{position}" for position in range(STEP_COUNT - 1)),
        f"core{pathway * 7 % 19}",
    ]
    sides = [compounds[index], f"hub{hubs[0]}"], [compounds[index + 1], f"hub{hubs[1]}"]
    return *sides[:: rng.choice([1, -1])], bool(rng.random() < 0.3)


def make_organism(pathways, directed=True):
    steps = {
        f"P{pathway}.{index}": make_pathway_step(pathway, index) for pathway in pathways for index in range(STEP_COUNT)
    }
    ids = sorted({node for tail, head, _ in steps.values() for node in tail + head})
    edges = Hyperedges.from_sets([[ids.index(node) for node in tail + head] for tail, head, _ in steps.values()])
    if directed:
        reversible = np.array([is_reversible for *_, is_reversible in steps.values()])
        edges = replace(edges, coefficients=np.tile([-1.0, -1, 1, 1], len(steps)), reversible=reversible)
    return Hypergraph(Nodes.from_ids(ids), edges, np.zeros(len(steps), bool), list(steps))


def make_universal_pool(pathways=range(140)):
    hypergraph = make_organism(pathways)
    edges = hypergraph.edges.swap_sides(np.random.default_rng(0).random(len(hypergraph.edges)) < 0.5)
    return replace(hypergraph, edges=replace(edges, reversible=np.ones(len(edges), bool)))


@cache
def make_reference_family(directed=True):
    rng = np.random.default_rng(0)
    return tuple(
        Reference(f"{clade}{index}", make_organism([item for item in pathways if rng.random() < 0.75], directed))
        for clade, pathways, count in zip(CLADES, CLADES.values(), (5, 9), strict=True)
        for index in range(count)
    )


def measure_recovery(predictor):
    """Return the fraction of the k missing reactions that are among the top k suggestions."""
    top = predictor.suggest_edges(len(MISSING_PATHWAYS) * STEP_COUNT)[0]
    return np.mean([int(item["id"][1:].partition(".")[0]) in MISSING_PATHWAYS for item in top])


def train_predictor(pool, references, draft=None, settings=QUICK_SETTINGS):
    draft = draft or make_organism(DRAFT_PATHWAYS)
    return load_predictor(Model.from_bytes(train_model(draft, settings, pool, references=references).to_bytes()), draft)


@pytest.fixture(scope="module")
def predictor():
    return train_predictor(make_universal_pool(), make_reference_family())


def test_similar_references_outweigh_distant_majority(predictor):
    assert measure_recovery(predictor) > 0.85
    assert measure_recovery(train_predictor(make_universal_pool(), (), settings=UNEVALUATED_SETTINGS)) < 0.5
    closest = predictor.context.model.reference_report.closest
    assert [item.name[:4] for item in closest[:5]] == ["near"] * 5


def test_similarity_prefers_rare_shared_edges_to_plain_overlap():
    """Each large reference shares 80 hyperedges with the draft. The relative shares 50, of which 30 are its own."""
    references_by_edge = np.zeros((200, 6), np.float32)
    references_by_edge[:100, :5] = 1
    references_by_edge[[*range(20), *range(100, 130)], 5] = 1
    draft, allowed = np.isin(np.arange(200), [*range(80), *range(100, 130)]), np.ones(6, bool)
    structure = StructureFeatureExtractor(sp.csr_array(np.ones((200, 2), np.float32)))
    extractor = ReferenceFeatureExtractor(structure, sp.csr_array(references_by_edge), draft, allowed)
    similarity = extractor.compute_similarity(draft, allowed)
    assert similarity.overlap_weights.argmax() < 5
    assert similarity.weights.argmax() == 5


def test_unreferenced_scores_stay_below_half(predictor):
    ranked = predictor.suggester.get_ranked_pool()
    assert 0 < ranked.score[ranked.reference_counts.reference_count == 0].max() < 0.5 < ranked.score.max()


def test_suggest_only_gives_same_ranking_with_references(predictor):
    settings = QUICK_SETTINGS.model_copy(update={"suggest_only": True})
    suggest_only = train_predictor(make_universal_pool(), make_reference_family(), settings=settings)
    assert suggest_only.suggest_edges(60) == predictor.suggest_edges(60)


def test_suggestion_lists_references_and_pathway(predictor):
    [best], _ = predictor.suggest_edges(1, explain=True)
    expected_names = {name for name, model in make_reference_family() if best["id"] in model.edge_ids}
    evidence = best["evidence"]
    assert (set(evidence["references"]["names"]), best["references"]) == (expected_names, len(expected_names))
    assert evidence["contributions"][0]["kind"] == "references"
    assert sorted(best["pathway"]["suggestions"]) == [f"{best['id'][:-1]}{index}" for index in range(STEP_COUNT)]
    assert best["pathway"]["id"] == best["id"]


def test_references_determine_direction_and_reversibility(predictor):
    for item in predictor.suggest_edges(20)[0]:
        tail, head, reversible = make_pathway_step(*map(int, item["id"][1:].split(".")))
        assert ("<=>" in item["equation"]) == reversible
        assert reversible or (set(item["tail"]), set(item["head"])) == (set(tail), set(head))
    ranked, pool = predictor.suggester.get_ranked_pool(), predictor.context.model.pool
    rows = ranked.order[:20]
    directions = ranked.predict_directions(rows)
    assert directions.reference_counts.tolist() == [
        sum(pool.get_edge_id(row) in reference.edge_ids for _, reference in make_reference_family()) for row in rows
    ]
    assert ((directions.probability > 0.5) == (directions.allowing_counts > 0)).all()


def test_references_determine_direction_without_calibrator():
    predictor = train_predictor(make_universal_pool(), make_reference_family(), make_organism(list(DRAFT_PATHWAYS)[:4]))
    referenced = [item for item in predictor.suggest_edges(30)[0] if item["references"]]
    assert len(referenced) > 10
    for item in referenced:
        tail, head, reversible = make_pathway_step(*map(int, item["id"][1:].split(".")))
        assert ("<=>" in item["equation"]) == reversible
        assert reversible or (set(item["tail"]), set(item["head"])) == (set(tail), set(head))
    assert "direction" not in predictor.context.model.calibrators


def test_score_uses_references_for_reactions_and_undirected_sets(predictor):
    def score_pathways(pathways):
        sides = [make_pathway_step(pathway, 1)[:2] for pathway in pathways]
        reactions = [Reaction(dict.fromkeys(tail, 1), dict.fromkeys(head, 1)) for tail, head in sides]
        results = predictor.score_candidates(reactions + [tail + head for tail, head in sides])
        return np.array([item["score"] for item in results]).reshape(2, -1)

    assert (score_pathways(MISSING_PATHWAYS).min(axis=1) > score_pathways(range(110, 140)).max(axis=1)).all()


def test_evaluation_holds_out_connected_patches(predictor):
    evaluation = predictor.context.model.evaluation
    assert evaluation.summary.startswith("With 21 reactions")
    assert (evaluation.recovery.baseline, evaluation.recovery.at_random.hiding) == ("counting references", "random")
    data = Dataset.from_hypergraph(make_organism(range(140)))
    patches = sample_patches(data, np.random.default_rng(0))
    scattered = np.random.default_rng(0).permutation(len(data.edges))[: len(patches)]
    isolated_counts = [(data.drop_edges(rows).degrees == 0).sum() for rows in (patches, scattered)]
    assert isolated_counts[0] > 3 * isolated_counts[1]


def test_evaluation_ignores_near_copies(predictor):
    relatives = {"itself": DRAFT_PATHWAYS, "parent": range(35), "child": [*DRAFT_PATHWAYS, *range(130, 137)]}
    copies = [Reference(name, make_organism(pathways)) for name, pathways in relatives.items()]
    with_copies = train_predictor(make_universal_pool(), [*copies, *make_reference_family()])
    model, baseline = with_copies.context.model, predictor.context.model
    assert {item.name for item in model.reference_report.closest if item.near_copy} >= set(relatives)
    assert model.evaluation.recovery.near_copies == baseline.evaluation.recovery.near_copies + 3
    assert model.evaluation.recovery.curve == baseline.evaluation.recovery.curve
    assert model.evaluation.auc == baseline.evaluation.auc
    assert set(make_organism(range(130, 137)).edge_ids) < {item["id"] for item in with_copies.suggest_edges(80)[0]}


def test_ranking_ignores_draft_as_reference(predictor):
    with_itself = train_predictor(
        make_universal_pool(), [*make_reference_family(), Reference("itself", make_organism(DRAFT_PATHWAYS))]
    )
    assert [item["id"] for item in with_itself.suggest_edges(40)[0]] == [
        item["id"] for item in predictor.suggest_edges(40)[0]
    ]


def test_recovery_excludes_held_out_edges_missing_from_pool():
    incomplete_pool = make_universal_pool([*range(8), *range(60, 140)])
    evaluation = train_model(make_organism(DRAFT_PATHWAYS), QUICK_SETTINGS, incomplete_pool).evaluation
    for recovery in evaluation.recovery, evaluation.recovery.at_random:
        assert recovery.top100.found <= recovery.offered < 0.4 * recovery.hidden
    assert "The pool could offer only" in evaluation.summary


def test_suggest_ranks_reference_union_without_pool():
    draft, references = make_organism(DRAFT_PATHWAYS, directed=False), make_reference_family(directed=False)
    predictor = train_predictor(None, references, draft)
    union = {id for _, model in references for id in model.edge_ids} - set(draft.edge_ids)
    assert {item["id"] for item in predictor.suggest_edges(1000)[0]} == union
    assert check_trainable(draft, QUICK_SETTINGS, references=references).candidates == len(union)
    assert measure_recovery(predictor) > 0.85


@pytest.mark.parametrize("pool", [make_universal_pool(), None], ids=["pool", "union"])
def test_references_match_by_cross_reference(pool):
    def replace_node_ids(hypergraph, ids, annotations=None):
        nodes = replace(Nodes.from_ids(ids), compartments=["c"] * len(ids), annotations=annotations)
        return replace(hypergraph, nodes=nodes)

    def to_bigg_ids(hypergraph):
        return replace_node_ids(hypergraph, [f"{node}_c" for node in hypergraph.nodes.ids])

    draft = make_organism(DRAFT_PATHWAYS)
    ids = [f"cpd{index + 100:05}_c0" for index in range(len(draft.nodes))]
    draft = replace_node_ids(draft, ids, [{"bigg.metabolite": [node]} for node in draft.nodes.ids])
    references = [Reference(name, to_bigg_ids(model)) for name, model in make_reference_family()]
    assert measure_recovery(train_predictor(pool and to_bigg_ids(pool), references, draft, UNEVALUATED_SETTINGS)) > 0.85


def test_references_supply_reversibility_for_irreversible_draft():
    draft = make_organism(DRAFT_PATHWAYS)
    draft = replace(draft, edges=replace(draft.edges, reversible=np.zeros(len(draft.edges), bool)))
    top = train_predictor(make_universal_pool(), make_reference_family(), draft, UNEVALUATED_SETTINGS).suggest_edges(
        20
    )[0]
    reversible = [make_pathway_step(*map(int, item["id"][1:].split(".")))[2] for item in top]
    assert any(reversible)
    assert ["<=>" in item["equation"] for item in top] == reversible


def test_single_reference_recovers_gaps():
    assert (
        measure_recovery(
            train_predictor(
                make_universal_pool(), [Reference("near", make_organism(range(10, 60)))], settings=UNEVALUATED_SETTINGS
            )
        )
        > 0.85
    )


def test_unusable_references_are_rejected_or_reported():
    draft = make_organism(DRAFT_PATHWAYS)
    unmatched = replace(draft, nodes=Nodes.from_ids([f"x{node}" for node in range(len(draft.nodes))]))
    with pytest.raises(UntrainableError, match="No reference shares a node"):
        check_trainable(draft, QUICK_SETTINGS, references=[Reference("foreign", unmatched)])
    with pytest.raises(UntrainableError, match='target "pairs"'):
        check_trainable(draft, TrainingSettings(target="pairs"), references=make_reference_family())
    model = train_model(
        draft, UNEVALUATED_SETTINGS, make_universal_pool(), references=[Reference("foreign", unmatched)]
    )
    assert "None has any" in model.reference_report.summary


def test_fully_reversible_reference_has_no_direction_flags():
    data = Dataset.from_hypergraph(make_organism(DRAFT_PATHWAYS))
    table = tabulate_references(
        [Reference("universal", make_universal_pool()), Reference("curated", make_organism(DRAFT_PATHWAYS))], data, {}
    )
    flags = table.get_flags(table.find_rows(data.edges, data.roles)[0]).toarray()
    assert (flags[:, 0] == 1).all()
    assert ((flags[:, 1] == 7) == data.edges.reversible).all()


def test_fit_logistic_matches_scikit_learn():
    rng = np.random.default_rng(0)
    inputs, sample_weights = rng.normal(size=(500, 2)), rng.uniform(1, 3, 500)
    labels = inputs @ [2, -1] + rng.logistic(size=500) > 0
    actual = fit_logistic({"a": inputs[:, 0], "b": inputs[:, 1]}, labels, sample_weights, {"a": 0, "b": 0})
    expected = LogisticRegression(fit_intercept=False, tol=1e-10).fit(inputs, labels, sample_weights)
    assert list(actual.values()) == pytest.approx(expected.coef_[0], abs=1e-4)

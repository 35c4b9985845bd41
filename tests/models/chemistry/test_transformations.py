from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from rdkit import Chem
from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

from models.chemistry.fingerprints import NodeFingerprints
from models.chemistry.molecules import LEVELS, compute_fingerprint
from models.chemistry.transformations import (
    LEVEL_COUNT,
    SIMILARITY,
    SYMMETRIC_COUNT,
    TEMPLATE_COUNT,
    build_template_index,
    compare_differences,
    compare_partners,
    compute_differences,
)
from models.core.hyperedges import Hyperedges

REACTIONS = [
    "CC(=O)O.CCO>>CCOC(C)=O.O",
    "CCCC(=O)O.CCCO>>CCCOC(=O)CCC.O",
    "CCCCC(=O)O.CCCO>>CCCOC(=O)CCCC.O",
    "CC(=O)Cl.Nc1ccccc1>>CC(=O)Nc1ccccc1.Cl",
    "CCOC(=O)CC.O>>CCC(=O)O.CCO",
    "CC(O)C(=O)O>>CC(=O)C(=O)O",
]
RADIUS_1 = LEVELS.index("radius 1")


@pytest.fixture(scope="module")
def parsed():
    members = [
        [(smiles, sign) for side, sign in zip(line.split(">>"), (-1, 1), strict=True) for smiles in side.split(".")]
        for line in REACTIONS
    ]
    smiles, signs = zip(*(member for reaction in members for member in reaction), strict=True)
    reactions = Hyperedges.from_sizes(np.array(list(map(len, members))), np.arange(len(smiles)), np.array(signs))
    return reactions, NodeFingerprints.from_list(list(map(compute_fingerprint, smiles))), members


def compare(known, candidates, fingerprints, masked=-1):
    index = build_template_index(compute_differences(known, fingerprints), known.directed, known.reversible)
    masks = np.full(len(candidates), masked)
    return compare_differences(index, compute_differences(candidates, fingerprints), masks).features


def test_differences_match_rdkit_morgan_counts(parsed):
    reactions, fingerprints, members = parsed
    offsets, _, values = compute_differences(reactions, fingerprints)
    generator = GetMorganGenerator(radius=2, includeRedundantEnvironments=True)
    for row, reaction in enumerate(members):
        expected = Counter()
        for smiles, sign in reaction:
            counts = generator.GetSparseCountFingerprint(Chem.MolFromSmiles(smiles)).GetNonzeroElements()
            expected.update({key: sign * count for key, count in counts.items()})
        actual = values[offsets[row * LEVEL_COUNT + 1] : offsets[row * LEVEL_COUNT + 4]]
        assert sorted(actual) == sorted(filter(None, expected.values()))


def test_masking_a_reaction_equals_an_index_without_it(parsed):
    reactions, fingerprints, _ = parsed
    for row in range(len(reactions)):
        others = reactions.select_rows(np.arange(len(reactions)) != row)
        expected = compare(others, reactions, fingerprints)
        np.testing.assert_allclose(compare(reactions, reactions, fingerprints, row), expected, atol=1e-6)


def test_reversal_negates_only_direction_features(parsed):
    reactions, fingerprints, _ = parsed
    forward, backward = (compare(reactions, edges, fingerprints) for edges in (reactions, reactions.swap_sides()))
    np.testing.assert_array_equal(forward[..., :SYMMETRIC_COUNT], backward[..., :SYMMETRIC_COUNT])
    np.testing.assert_array_equal(forward[..., SYMMETRIC_COUNT:], -backward[..., SYMMETRIC_COUNT:])
    assert forward[..., SYMMETRIC_COUNT:].any()


def test_multiple_of_a_reaction_has_the_same_features(parsed):
    reactions, fingerprints, _ = parsed
    tripled = replace(reactions, coefficients=3 * reactions.coefficients)
    np.testing.assert_array_equal(*(compare(reactions, edges, fingerprints) for edges in (reactions, tripled)))


def test_homologous_reactions_share_a_template(parsed):
    reactions, fingerprints, _ = parsed
    features = compare(reactions.select_rows(slice(1, 2)), reactions, fingerprints)[:, RADIUS_1]
    assert features[2, SIMILARITY] == 1
    assert features[2, TEMPLATE_COUNT] > 0 == features[3, TEMPLATE_COUNT]


def test_partner_similarity_is_one_for_transport_and_zero_for_unrelated_molecules():
    fingerprints = NodeFingerprints.from_list(list(map(compute_fingerprint, ["CCCCO", "OCCCC", "c1ccccc1"])))
    reactions = Hyperedges.from_sizes(np.array([2, 2]), np.array([0, 1, 0, 2]), np.array([-1, 1, -1, 1]))
    assert compare_partners(reactions, fingerprints)[:, 0].tolist() == [1, 0]

"""Difference fingerprints: what a reaction changes, and how that compares with known reactions.

    d = Σ ν_i fingerprint_i     products minus reactants, at each of `LEVELS`

Reactions with the same d, up to its sign, share a template. `TemplateIndex` holds the templates of the known reactions
and an inverted index of their entries. A known reaction can be masked while a candidate is compared, which gives
exactly the result of an index built without it.
"""

from typing import NamedTuple

import numpy as np

from models.chemistry.fingerprints import NodeFingerprints
from models.chemistry.molecules import LEVEL_SHIFT, LEVELS
from models.core.arrays import Bools, Floats, Ints, compute_offsets
from models.core.hyperedges import Hyperedges, hash_integer
from models.core.kernels import kernel

LEVEL_COUNT = len(LEVELS)
FORWARD, BACKWARD, REVERSIBLE, UNDIRECTED, _DIRECTION_COUNT = range(5)
"""How a known reaction runs, relative to its template."""

# The features of each level. Those before `SYMMETRIC_COUNT` do not change when a reaction is reversed, and the others
# are negated. An amount or a count n is given as log(1 + n).
(
    SIZE,  # Σ |d|
    TEMPLATE_COUNT,  # known reactions with this template
    SIMILARITY,  # Tanimoto similarity to the nearest template
    RESIDUAL,  # Σ |d - t| for the template t that minimises it
    NOVEL_AMOUNT,  # Σ |d| over substructures that no known reaction changes
    RARITY,  # Σ |d| / (1 + templates that change the substructure)
    REVERSIBLE_VOTE,  # from -1, if similar reactions are all irreversible, to 1
    NET_AMOUNT,  # Σ d
    DIRECTION_VOTE,  # from -1, if similar reactions all run backwards, to 1
    ENTRY_VOTE,  # the same, for each substructure alone
    FEATURE_COUNT,
) = range(11)
SYMMETRIC_COUNT = NET_AMOUNT
PARTNER_FEATURE_COUNT = 8
MIN_AMOUNT = 1e-3  # a smaller entry of a difference is dropped

_MIN_PARTNER_ATOMS = 4
_VOTE_PRIOR = 0.1  # the weight of an abstention, where an identical template has weight 1


class Differences(NamedTuple):
    """Level l of reaction r has the entries `offsets[i]:offsets[i + 1]`, where i = r * LEVEL_COUNT + l."""

    offsets: Ints
    keys: Ints
    values: Floats

    def concatenate(self, others: Differences) -> Differences:
        offsets = np.concatenate([self.offsets, others.offsets[1:] + self.offsets[-1]])
        return Differences(
            offsets, np.concatenate([self.keys, others.keys]), np.concatenate([self.values, others.values])
        )


class TemplateIndex(NamedTuple):
    reaction_templates: Ints  # [reactions, levels]: -1 where nothing changes
    reaction_directions: Ints  # [reactions, levels]: FORWARD, BACKWARD, REVERSIBLE or UNDIRECTED
    template_sizes: Floats  # Σ |t|
    template_counts: Ints  # [templates, directions]: known reactions
    keys: Ints  # sorted: every substructure that a template changes
    posting_offsets: Ints  # by key
    posting_templates: Ints
    posting_values: Floats


class Comparison(NamedTuple):
    features: Floats  # [candidates, levels, FEATURE_COUNT]
    nearest_templates: Ints  # [candidates, levels], or -1


def compute_differences(reactions: Hyperedges, fingerprints: NodeFingerprints) -> Differences:
    """Coefficients are scaled so that the largest molecule has one, so multiples of a reaction give one result."""
    arguments = reactions.offsets, reactions.nodes, reactions.coefficients
    return Differences(*_compute_differences(*arguments, *fingerprints[:3]))


@kernel
def _compute_differences(
    offsets: Ints, nodes: Ints, coefficients: Floats, node_offsets: Ints, node_keys: Ints, node_counts: Ints
) -> tuple[Ints, Ints, Floats]:
    capacity = 0
    for node in nodes:
        capacity += node_offsets[node + 1] - node_offsets[node]
    keys, values = np.empty(capacity, np.int32), np.empty(capacity, np.float32)
    level_offsets = np.zeros((len(offsets) - 1) * LEVEL_COUNT + 1, np.int64)
    cursors, end = np.empty(len(nodes), np.int64), 0
    for reaction in range(len(offsets) - 1):
        start, stop = offsets[reaction], offsets[reaction + 1]
        largest_size, scale = -1, 1.0
        for member in range(start, stop):
            cursors[member] = node_offsets[nodes[member]]
            size, amount = node_offsets[nodes[member] + 1] - cursors[member], abs(coefficients[member])
            if amount > 0 and (size > largest_size or (size == largest_size and amount < scale)):
                largest_size, scale = size, amount
        for level in range(LEVEL_COUNT):
            limit = (level + 1) << LEVEL_SHIFT
            while True:  # merge the members' sorted entries
                key = limit
                for member in range(start, stop):
                    if cursors[member] < node_offsets[nodes[member] + 1]:
                        key = min(key, node_keys[cursors[member]])
                if key == limit:
                    break
                total = 0.0
                for member in range(start, stop):
                    if cursors[member] < node_offsets[nodes[member] + 1] and node_keys[cursors[member]] == key:
                        total += coefficients[member] * node_counts[cursors[member]]
                        cursors[member] += 1
                total = max(-1e6, min(1e6, total / scale))
                if abs(total) > MIN_AMOUNT:
                    keys[end], values[end] = key, total
                    end += 1
            level_offsets[reaction * LEVEL_COUNT + level + 1] = end
    return level_offsets, keys[:end].copy(), values[:end].copy()


@kernel
def _hash_templates(differences: Differences) -> tuple[Ints, Ints]:
    """Return each difference's hash and sign. A template is the difference times its sign, and starts positive."""
    offsets, keys, values = differences
    hashes, signs = np.zeros(len(offsets) - 1, np.uint64), np.zeros(len(offsets) - 1, np.int8)
    for row in range(len(hashes)):
        for entry in range(offsets[row], offsets[row + 1]):
            signs[row] = 1 if values[offsets[row]] > 0 else -1
            hashes[row] += hash_integer(np.int64(keys[entry]) << 32 ^ round(values[entry] * signs[row] * 100))
    return hashes, signs


def build_template_index(differences: Differences, is_directed: Bools, is_reversible: Bools) -> TemplateIndex:
    """Index known reactions. One that is not `is_directed` has no vote on direction or reversibility."""
    hashes, signs = _hash_templates(differences)
    rows = np.flatnonzero(signs)
    _, first_indices, inverse = np.unique(hashes[rows], return_index=True, return_inverse=True)
    templates = np.full(len(hashes), -1, np.int32)
    templates[rows] = inverse
    directions = np.where(signs < 0, BACKWARD, FORWARD).astype(np.int32).reshape(-1, LEVEL_COUNT)
    directions[is_reversible], directions[~is_directed] = REVERSIBLE, UNDIRECTED
    counts = np.zeros((len(first_indices), _DIRECTION_COUNT), np.int32)
    np.add.at(counts, (inverse, directions.ravel()[rows]), 1)

    is_representative = np.zeros(len(hashes), bool)
    is_representative[rows[first_indices]] = True
    entry_rows = np.repeat(np.arange(len(hashes)), np.diff(differences.offsets))
    entries = np.flatnonzero(is_representative[entry_rows])
    entries = entries[np.argsort(differences.keys[entries], kind="stable")]
    keys, posting_counts = np.unique(differences.keys[entries], return_counts=True)
    posting_templates = templates[entry_rows[entries]]
    posting_values = differences.values[entries] * signs[entry_rows[entries]]
    sizes = np.bincount(posting_templates, np.abs(posting_values), len(first_indices)).astype(np.float32)
    return TemplateIndex(
        templates.reshape(-1, LEVEL_COUNT),
        directions,
        sizes,
        counts,
        keys,
        compute_offsets(posting_counts),
        posting_templates,
        posting_values,
    )


def compare_differences(index: TemplateIndex, differences: Differences, masked_reactions: Ints) -> Comparison:
    """Compare each candidate with the known reactions, without its row of `masked_reactions` (-1 for none)."""
    shape = len(masked_reactions), LEVEL_COUNT
    comparison = Comparison(np.zeros((*shape, FEATURE_COUNT), np.float32), np.full(shape, -1, np.int32))
    _compare_differences(index, differences, masked_reactions.astype(np.int64), *comparison)
    return comparison


@kernel
def _compare_differences(
    index: TemplateIndex, differences: Differences, masked_reactions: Ints, features: Floats, nearest_templates: Ints
) -> None:
    counts = index.template_counts.copy()  # threads share the index
    totals = counts[:, FORWARD] + counts[:, BACKWARD] + counts[:, REVERSIBLE] + counts[:, UNDIRECTED]
    overlaps, visited = np.zeros((len(counts), 2), np.float32), np.empty(len(counts) + 1, np.int32)
    for candidate in range(len(masked_reactions)):
        masked = masked_reactions[candidate]
        for level in range(LEVEL_COUNT):
            template = index.reaction_templates[masked, level] if masked >= 0 else -1
            if template >= 0:
                counts[template, index.reaction_directions[masked, level]] -= 1
                totals[template] -= 1
            row = candidate * LEVEL_COUNT + level
            entries = slice(differences.offsets[row], differences.offsets[row + 1])
            keys, values, output = differences.keys[entries], differences.values[entries], features[candidate, level]
            size, visited_count = _accumulate_overlaps(index, counts, totals, keys, values, overlaps, visited, output)
            nearest_templates[candidate, level] = _summarise_overlaps(
                index.template_sizes, counts, totals, size, overlaps, visited[:visited_count], output
            )
            if template >= 0:
                counts[template, index.reaction_directions[masked, level]] += 1
                totals[template] += 1


@kernel
def _accumulate_overlaps(
    index: TemplateIndex,
    counts: Ints,
    totals: Ints,
    keys: Ints,
    values: Floats,
    overlaps: Floats,
    visited: Ints,
    output: Floats,
) -> tuple[float, int]:
    """Add Σ min(|d|, |t|) to `overlaps[t]`: column 0 where the signs agree, and column 1 where they differ.

    Writes the features of single entries. Returns Σ |d| and the number of templates listed in `visited`.
    """
    size = net_amount = novel_amount = rarity = entry_vote = 0.0
    visited_count = 0
    for entry in range(len(keys)):
        value, position = values[entry], np.searchsorted(index.keys, keys[entry])
        amount, template_count, along, against = abs(value), 0, 0, 0
        if position < len(index.keys) and index.keys[position] == keys[entry]:
            for posting in range(index.posting_offsets[position], index.posting_offsets[position + 1]):
                template, other = index.posting_templates[posting], index.posting_values[posting]
                if totals[template]:
                    visited[visited_count] = template
                    visited_count += overlaps[template, 0] + overlaps[template, 1] == 0
                    is_opposite = int(value * other < 0)
                    overlaps[template, is_opposite] += min(amount, abs(other))
                    along += counts[template, is_opposite]
                    against += counts[template, 1 - is_opposite]
                    template_count += 1
        size += amount
        net_amount += value
        novel_amount += amount * (template_count == 0)
        rarity += amount / (1 + template_count)
        entry_vote += (along - against) / (along + against + 2)
    output[SIZE], output[NOVEL_AMOUNT], output[RARITY] = np.log1p(size), np.log1p(novel_amount), np.log1p(rarity)
    output[NET_AMOUNT] = np.sign(net_amount) * np.log1p(abs(net_amount))
    output[ENTRY_VOTE] = entry_vote / max(len(keys), 1)
    return size, visited_count


@kernel
def _summarise_overlaps(
    sizes: Floats, counts: Ints, totals: Ints, size: float, overlaps: Floats, visited: Ints, output: Floats
) -> int:
    """Write the features of whole templates, reset `overlaps`, and return the most similar template or -1."""
    nearest, best_similarity, residual, template_count = -1, 0.0, size, 0
    direction_vote = reversible_vote = 0.0
    direction_weight = reversible_weight = _VOTE_PRIOR
    for template in visited:
        along, against = overlaps[template, 0], overlaps[template, 1]
        overlaps[template, 0] = overlaps[template, 1] = 0
        overlap = max(along, against)
        union = size + sizes[template] - overlap
        residual, similarity = min(residual, union - overlap), overlap / union
        if similarity > best_similarity:
            nearest, best_similarity = template, similarity
        if similarity > 0.999:
            template_count += totals[template]
        forward, backward, reversible = (
            counts[template, FORWARD],
            counts[template, BACKWARD],
            counts[template, REVERSIBLE],
        )
        if similarity > 0.1 and forward + backward + reversible:
            weight = similarity**4 / np.sqrt(forward + backward + reversible)
            direction_vote += weight * np.sign(along - against) * (forward - backward)
            direction_weight += weight * (forward + backward)
            reversible_vote += weight * (reversible - forward - backward)
            reversible_weight += weight * (reversible + forward + backward)
    output[TEMPLATE_COUNT], output[RESIDUAL] = np.log1p(template_count), np.log1p(max(residual, 0))
    output[SIMILARITY] = best_similarity if size else 1
    output[DIRECTION_VOTE] = direction_vote / direction_weight
    output[REVERSIBLE_VOTE] = reversible_vote / reversible_weight
    return nearest


def compare_partners(reactions: Hyperedges, fingerprints: NodeFingerprints) -> Floats:
    """Return [reactions, PARTNER_FEATURE_COUNT]: how well each molecule matches its best partner on the other side.

    The columns are the minimum and the mean of the Tanimoto similarity, the same for the fraction of the molecule that
    the partner covers, and the logarithms of the smallest size, the largest size, and the two molecule counts.
    Molecules with fewer than `_MIN_PARTNER_ATOMS` heavy atoms, such as water, need no partner.
    """
    features = np.zeros((len(reactions), PARTNER_FEATURE_COUNT), np.float32)
    _compare_partners(reactions.offsets, reactions.nodes, reactions.coefficients, *fingerprints[:3], features)
    return features


@kernel
def _count_shared_environments(offsets: Ints, keys: Ints, counts: Ints, node: int, other: int) -> float:
    """Return the number of shared atom environments, averaged over radius 0 to 2. With itself, it is the atom count."""
    entry, other_entry, total = offsets[node], offsets[other], 0
    while entry < offsets[node + 1] and other_entry < offsets[other + 1] and keys[entry] >> LEVEL_SHIFT <= 3:
        key, other_key = keys[entry], keys[other_entry]
        if key == other_key and key >> LEVEL_SHIFT:
            total += min(counts[entry], counts[other_entry])
        entry += key <= other_key
        other_entry += other_key <= key
    return total / 3


@kernel
def _compare_partners(
    offsets: Ints, nodes: Ints, coefficients: Floats, node_offsets: Ints, keys: Ints, counts: Ints, features: Floats
) -> None:
    sizes, similarities, coverages = np.zeros(len(nodes)), np.zeros(len(nodes)), np.zeros(len(nodes))
    for reaction in range(len(features)):
        start, stop = offsets[reaction], offsets[reaction + 1]
        for i in range(start, stop):
            sizes[i] = _count_shared_environments(node_offsets, keys, counts, nodes[i], nodes[i])
            for j in range(start, i):
                if coefficients[i] * coefficients[j] < 0 and sizes[i] and sizes[j]:
                    shared = _count_shared_environments(node_offsets, keys, counts, nodes[i], nodes[j])
                    for member in (i, j):
                        similarities[member] = max(similarities[member], shared / (sizes[i] + sizes[j] - shared))
                        coverages[member] = max(coverages[member], shared / sizes[member])
        min_similarity = min_coverage = 1.0
        similarity_sum = coverage_sum = max_size = 0.0
        min_size, large_count, molecule_count = np.inf, 0, 0
        for i in range(start, stop):
            max_size = max(max_size, sizes[i])
            molecule_count += sizes[i] > 0
            if sizes[i] >= _MIN_PARTNER_ATOMS:
                min_similarity, min_coverage = min(min_similarity, similarities[i]), min(min_coverage, coverages[i])
                similarity_sum += similarities[i]
                coverage_sum += coverages[i]
                min_size = min(min_size, sizes[i])
                large_count += 1
        output = features[reaction]
        output[0], output[1] = min_similarity, similarity_sum / large_count if large_count else 1
        output[2], output[3] = min_coverage, coverage_sum / large_count if large_count else 1
        output[4], output[5] = np.log1p(min_size) if large_count else 0, np.log1p(max_size)
        output[6], output[7] = np.log1p(large_count), np.log1p(molecule_count)

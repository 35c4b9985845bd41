"""Explain `auto`'s predictions, using the same features and network that produced them."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.special import expit

from models.auto.network import MemberNetwork
from models.core.arrays import Floats
from models.features.balance import BalanceFeatures
from models.features.evidence import describe_candidate, rank_contributions
from models.features.feature_group import CandidateBatch
from models.features.table import FeatureExtractor
from models.learning.scorer import Explanation


def explain_candidate(
    extractor: FeatureExtractor,
    network: MemberNetwork,
    member_network: MemberNetwork,
    batch: CandidateBatch,
    views: list[tuple[CandidateBatch, float]],
    include_pool: bool,
    apply_penalty: bool,
    reversible: bool,
    combine_logits: Callable[[Floats], Floats],
    other_effects: dict[str, float],
) -> Explanation:
    """Explain the prediction for `batch`, which contains one candidate in one direction.

    `views` are the variants of it that `network` scored, each with its weight in the logit. `member_network` is the
    network trained to detect a replaced member. `combine_logits` maps the network's logit to the final one, and
    `other_effects` are the terms that it adds, by name.
    """
    effects = np.sum(
        [
            weight * _compute_ablation_effects(extractor, network, view, include_pool, apply_penalty, combine_logits)
            for view, weight in views
        ],
        axis=0,
    )
    named_effects = {
        group.name: float(effect)
        for group, effect in zip(extractor.groups, effects, strict=True)
        if include_pool or not group.pool_only
    } | {name: effect for name, effect in other_effects.items() if effect}
    explanation = describe_candidate(extractor.data, batch, reversible)
    explanation.contributions = rank_contributions(named_effects)
    member_logits = member_network(
        member_network.standardise_features(extractor.extract_features(batch)), batch.offsets
    ).member_logits
    explanation.weakest_member = int(batch.nodes[member_logits.argmax()]), float(expit(member_logits.max()))
    return explanation


def _compute_ablation_effects(
    extractor: FeatureExtractor,
    network: MemberNetwork,
    batch: CandidateBatch,
    include_pool: bool,
    apply_penalty: bool,
    combine_logits: Callable[[Floats], Floats],
) -> Floats:
    """Return the drop in the logit when each feature group in turn is set to its mean.

    If `apply_penalty`, the logit includes the balance penalty.
    """
    features = extractor.extract_features(batch, include_pool)
    penalty = extractor.compute_balance_penalty(features, batch.offsets)[0] if apply_penalty else 0
    network.standardise_features(features)
    group_count = len(extractor.groups)
    ablated = np.tile(features, (group_count + 1, 1, 1))
    for group, (start, stop) in enumerate(pairwise(extractor.column_offsets)):
        ablated[group, :, start:stop] = 0
    logits = network(ablated.reshape(-1, extractor.width), np.arange(group_count + 2) * len(features)).logits[:, 0]
    penalties = [penalty * isinstance(group, BalanceFeatures) for group in extractor.groups]
    effects: Floats = combine_logits(logits[-1:]) - combine_logits(logits[:-1]) + penalties
    return effects

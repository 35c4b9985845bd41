"""Client of the hyperfill service, which predicts the missing hyperedges of a hypergraph.

Examples:
    result = hyperfill.fill("draft.xml", medium="M9")

    with hyperfill.local() as service:
        model = service.upload("loans.csv").train(target="pairs")
        model.complete([["254"]])
"""

import os
from typing import Unpack

from hyperfill.client.errors import (
    AmbiguousFileError,
    HyperfillError,
    JobError,
    OptionError,
    RefusedError,
    UnreachableError,
    UnsafeAdditionError,
)
from hyperfill.client.inputs import InputData, PathLike
from hyperfill.client.local_server import local, open_fill_service
from hyperfill.client.options import DraftOptions
from hyperfill.client.responses import Completion, Completions, Direction, Results, Score, Suggestion
from hyperfill.client.service import Service, connect
from hyperfill.client.stored_resources import Fill, Hypergraph, Model, UnmetConditionsError

__all__ = [
    "AmbiguousFileError",
    "Completion",
    "Completions",
    "Direction",
    "Fill",
    "HyperfillError",
    "Hypergraph",
    "JobError",
    "Model",
    "OptionError",
    "RefusedError",
    "Results",
    "Score",
    "Service",
    "Suggestion",
    "UnmetConditionsError",
    "UnreachableError",
    "UnsafeAdditionError",
    "connect",
    "fill",
    "local",
]


def fill(
    draft: InputData,
    *,
    output: PathLike | None = None,
    url: str | None = None,
    progress: bool = True,
    **options: Unpack[DraftOptions],
) -> Fill:
    """Add the reactions that a draft needs to grow, and list other probable reactions as leads.

    Args:
        draft: A cobra.Model or a path. It is not modified.
        output: A path to which the filled model is also written.
        url: The URL of a running service. Defaults to HYPERFILL_URL. If neither is set, a private service is started
            for this call.
        progress: Whether to show progress.
        **options: Fill, training and read options, mainly `medium`, `top`, `pool` and `references`. Without `pool` and
            `references`, BiGG's catalogue is used, which is for non-commercial use only.

    Returns:
        The finished fill. Its `model` is the filled cobra.Model.

    Raises:
        UnmetConditionsError: A medium is not met, or no positive row of the growth table is. The error's `fill` is
            the partial result, which is also written to `output`.
    """
    url = url or os.environ.get("HYPERFILL_URL")
    with open_fill_service(url, options, draft, progress=progress) as service:
        return service.fill(draft, output=output, **options)

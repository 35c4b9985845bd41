"""The examples and scores behind an evaluation. They are stored with the model, so that users can reproduce it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NotRequired, Self, TypedDict, get_args

import numpy as np

from models.core.arrays import Arrays, Bools, Floats, Ints, add_key_prefix, check_array, select_by_prefix
from models.core.hyperedges import Hyperedges

ExampleKind = Literal["positive", "half", "popular", "swap", "isomer", "analogue", "apart", "given", "other"]
_KINDS: tuple[ExampleKind, ...] = get_args(ExampleKind)  # stored by index, so only append


class SplitRecord(TypedDict):
    """One hyperedge of the split: `nodes` if it is undirected, else `tail` and `head` with their coefficients."""

    part: Literal["train", "test"]
    label: int  # 1 for a positive, 0 for a negative
    kind: ExampleKind
    nodes: NotRequired[list[str]]
    tail: NotRequired[dict[str, float]]
    head: NotRequired[dict[str, float]]
    reversible: NotRequired[bool]
    source: int | None  # the index among the test records of the positive that a negative was derived from
    primary: bool | None  # whether it counts in `auc`, `average_precision`, `roc` and `calibration`
    logit: float | None
    score: float | None


@dataclass(frozen=True)
class EvaluationSplit:
    """The training hyperedges, and the test examples with their scores. The test positives come first."""

    training: Hyperedges
    test: Hyperedges
    kinds: Ints  # int8 [test]: from `get_kind_index`
    source_rows: Ints  # int64 [test]: the row of the positive that a negative was derived from, or -1
    is_primary: Bools  # [test]
    logits: Floats  # float64 [test]
    scores: Floats  # float64 [test]: the calibrated logits

    def to_arrays(self) -> Arrays:
        columns = {name: getattr(self, name) for name in ("kinds", "source_rows", "is_primary", "logits", "scores")}
        return (
            columns
            | add_key_prefix("training", self.training.to_arrays())
            | add_key_prefix("test", self.test.to_arrays())
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        training, test = (Hyperedges(**select_by_prefix(part, arrays)) for part in ("training", "test"))
        return cls(training, test, **{name: array for name, array in arrays.items() if "." not in name})

    def check_arrays(self, node_count: int) -> None:
        """Raise ValueError unless all arrays have consistent types and shapes, and all indices are in range."""
        for edges in self.training, self.test:
            check_array("reversible", edges.reversible, np.bool_, edges.reversible.size)
            check_array("offsets", edges.offsets, np.int64, len(edges) + 1)
            check_array("nodes", edges.nodes, np.int32, edges.offsets[-1])
            check_array("coefficients", edges.coefficients, np.float64, edges.offsets[-1])
            if edges.offsets[0] or (edges.sizes < 0).any() or ((edges.nodes < 0) | (edges.nodes >= node_count)).any():
                raise ValueError("`offsets` or `nodes` is out of range")
        dtypes = {"kinds": np.int8, "source_rows": np.int64, "is_primary": np.bool_, "logits": float, "scores": float}
        for name, dtype in dtypes.items():
            check_array(name, getattr(self, name), dtype, len(self.test))
        if ((self.kinds < 0) | (self.kinds >= len(_KINDS))).any():
            raise ValueError("`kinds` is out of range")

    def iterate_records(self, node_ids: Sequence[str]) -> Iterator[SplitRecord]:
        """Yield the test records, then the training records. `node_ids` are those of the model's dataset."""
        columns = self.kinds, self.source_rows, self.is_primary, self.logits, self.scores
        for row, (kind, source, is_primary, logit, score) in enumerate(
            zip(*(column.tolist() for column in columns), strict=True)
        ):
            record = SplitRecord(
                part="test",
                label=int(_KINDS[kind] == "positive"),
                kind=_KINDS[kind],
                source=None if source < 0 else source,
                primary=is_primary,
                logit=logit,
                score=score,
            )
            yield _add_members(record, self.test, row, node_ids)
        for row in range(len(self.training)):
            record = SplitRecord(
                part="train", label=1, kind="positive", source=None, primary=None, logit=None, score=None
            )
            yield _add_members(record, self.training, row, node_ids)


def get_kind_index(kind: str) -> int:
    return _KINDS.index(kind if kind in _KINDS else "other")


def _add_members(record: SplitRecord, edges: Hyperedges, row: int, node_ids: Sequence[str]) -> SplitRecord:
    entries = edges.get_entry_slice(row)
    ids = [node_ids[node] for node in edges.nodes[entries].tolist()]
    if not edges.directed[row]:
        record["nodes"] = ids
        return record
    members = list(zip(ids, edges.coefficients[entries].tolist(), strict=True))
    record["tail"] = {node: -coefficient for node, coefficient in members if coefficient < 0}
    record["head"] = {node: coefficient for node, coefficient in members if coefficient > 0}
    record["reversible"] = bool(edges.reversible[row])
    return record

"""Validate that the arrays of an imported model are consistent with each other and with its hypergraph.

Kernels do not check bounds, so a truncated array or an out-of-range index could crash the process.
"""

import math
from collections.abc import Callable
from itertools import chain

import numpy as np

from models.auto.scorer import POOL_FOLDS
from models.auto.structure_model import StructureModel
from models.core.arrays import Arrays, Ints, check_array, check_list, select_by_prefix
from models.core.errors import InvalidInputError
from models.core.hypergraph import Hypergraph
from models.features.history import HistoryFeatures
from models.features.table import FEATURE_GROUPS
from models.forecasting.features import COLUMNS
from models.gnn.integrity import check_network_arrays
from models.learning.dataset import Dataset
from models.learning.settings import TrainingSettings
from models.model import Model
from models.pools.matching import build_dataset
from models.pools.ranking import EFFECT_GROUPS, PoolRanking
from models.pools.reference_prior import ReferencePrior
from models.registry import get_method


class DamagedModelError(InvalidInputError):
    """An imported model is inconsistent with itself or with its hypergraph. The argument is the cause."""

    code = "damaged_model"

    def __str__(self) -> str:
        return f"The model file is damaged: {self.args[0][:300]}. Download it again."


def check_model(model: Model, hypergraph: Hypergraph) -> None:
    """Raise `DamagedModelError` unless each array of `model` has the type, shape and range that training gives it."""
    try:
        _check_hypergraph(hypergraph)
        _check_pool(model, hypergraph)
        _check_values(model)
        data = build_dataset(hypergraph, model.pool)  # the first call of a kernel
        if model.learned or model.ranking is None:  # a model that only ranks the catalogue has no learned arrays
            _CHECKS_BY_PACKAGE[get_method(model.settings).package](model.learned, data, model.settings)
        if model.ranking is not None:
            _check_ranking(model.ranking, 0 if model.pool is None else len(model.pool.edges))
        if model.reference_prior is not None:
            _check_reference_prior(model.reference_prior)
        if model.evaluation_split is not None:
            model.evaluation_split.check_arrays(data.node_count)
    except KeyError as error:
        raise DamagedModelError(f"the array {error} is missing") from None
    except (ValueError, IndexError, TypeError) as error:
        raise DamagedModelError(str(error)) from None


def _check_hypergraph(hypergraph: Hypergraph) -> None:
    """Check what `Hypergraph.from_bytes` does not, because it takes a sort."""
    edges = hypergraph.edges
    _require_valid(len(set(hypergraph.nodes.ids)) == len(hypergraph.nodes), "ids")
    entries = np.column_stack([edges.entry_rows, edges.nodes, np.sign(edges.coefficients)]).astype(np.int64)
    _require_valid(len(np.unique(entries, axis=0)) == len(entries), "nodes")
    undirected_counts = edges.count_entries(edges.coefficients == 0)
    _require_valid(((undirected_counts == 0) | (undirected_counts == edges.sizes)).all(), "coefficients")


def _check_pool(model: Model, hypergraph: Hypergraph) -> None:
    if model.pool is None:
        return
    # `Hypergraph.from_bytes` checked the pool's node indices against the count in the report, so verify that count.
    report = model.pool_report
    _require_valid(report is not None and report.hypergraph_nodes == len(hypergraph.nodes), "hypergraph_nodes")
    _require_valid(len(model.pool.edges) and (model.pool.edges.sizes >= 2).all(), "pool.offsets")


def _check_values(model: Model) -> None:
    for name, array in model.to_arrays().items():
        if array.dtype.kind == "f":
            _require_valid(array.itemsize >= 4 and np.isfinite(array).all(), name)
    _require_valid(type(model.directed) is bool, "directed")
    for value in chain.from_iterable(model.calibrators.values()):
        _require_valid(isinstance(value, int | float) and math.isfinite(value), "calibrators")


def _check_feature_groups(learned: Arrays, data: Dataset) -> int:
    """Check the stored feature groups, and return their total width."""
    width = 0
    for group in FEATURE_GROUPS:
        if stored := select_by_prefix(f"evidence.{group.key}", learned):
            width += group.width
            _require_valid(group.pool_only or group.is_applicable(data), group.key)
            for name, expected in group.precompute_arrays(data).items():
                if name == "norms" and name not in stored:  # format 2 has none
                    continue
                shape = (stored[name].size,) if group is HistoryFeatures else expected.shape  # any number of quantiles
                check_array(f"{group.key}.{name}", stored[name], expected.dtype.type, *shape)
            if "hubs" in stored:
                _check_indices(stored["hubs"], data.node_count, "hubs")
                _require_valid(len(np.unique(stored["hubs"])) == len(stored["hubs"]), "hubs")
    return width


def _check_auto(learned: Arrays, data: Dataset, settings: TrainingSettings) -> None:
    width = _check_feature_groups(learned, data)
    if structure_arrays := select_by_prefix("structure", learned):
        StructureModel(structure_arrays, data)  # validates its arrays
    names = _list_prefixes(learned) - {"evidence", "data", "structure"}
    names |= {"fakes", "direction"} if data.irreversible.any() else {"fakes"}
    if any(name.startswith("pool") for name in names):
        names |= {f"pool{fold}" for fold in range(POOL_FOLDS)}
    for name in names:
        hidden = learned[f"{name}.first"].shape[-1]
        _require_valid(hidden, f"{name}.first")
        _check_arrays(
            select_by_prefix(name, learned),
            np.float32,
            centre=(width,),
            scale=(width,),
            first=(width + 1, hidden),
            second=(hidden + 1, hidden),
            member_head=(hidden + 1, 1),
            third=(2 * hidden + 1, hidden),
            output=(hidden + 1, 2),
        )


def _check_gnn(learned: Arrays, data: Dataset, settings: TrainingSettings) -> None:
    check_network_arrays(learned, data, settings, _check_feature_groups(learned, data))


def _check_hne(learned: Arrays, data: Dataset, settings: TrainingSettings) -> None:
    """Validate the forest. Child indices must exceed their parent's index, so that every traversal terminates."""
    width, tree_node_count = _check_vectors(learned, data), learned["values"].size
    _check_arrays(learned, np.int32, children=(tree_node_count, 2), features=(tree_node_count,))
    _check_arrays(learned, np.float64, values=(tree_node_count,))
    _check_arrays(learned, np.int64, roots=(max(learned["roots"].size, 1),))
    _check_indices(learned["roots"], tree_node_count, "roots")
    is_internal = learned["features"] >= 0
    _check_indices(learned["features"][is_internal], 2 * width, "features")
    _check_indices(learned["children"][is_internal], tree_node_count, "children")
    _require_valid((learned["children"][is_internal] > np.flatnonzero(is_internal)[:, None]).all(), "children")
    _require_valid((abs(learned["values"][~is_internal] - 0.5) <= 0.5).all(), "values")  # probabilities


def _check_forecast(learned: Arrays, data: Dataset, settings: TrainingSettings) -> None:
    _check_vectors(learned, data)
    _check_arrays(learned, np.float64, volume=(1,))
    for prefix in _list_prefixes(learned) | {"new_pair"}:
        regression = select_by_prefix(prefix, learned)
        _check_arrays(regression, np.float64, centres=(len(COLUMNS),), weights=(len(COLUMNS),), shift=(1,))


_CHECKS_BY_PACKAGE: dict[str, Callable[[Arrays, Dataset, TrainingSettings], None]] = {
    "auto": _check_auto,
    "gnn": _check_gnn,
    "hne": _check_hne,
    "forecasting": _check_forecast,
}


def _check_vectors(learned: Arrays, data: Dataset) -> int:
    width = learned["vectors"].shape[-1]
    _check_arrays(learned, np.float32, vectors=(data.node_count, max(width, 1)))
    return int(width)


def _check_ranking(ranking: PoolRanking, pool_size: int) -> None:
    arrays, shape = ranking._asdict(), (pool_size,)
    _require_valid(pool_size, "pool")
    _check_arrays(arrays, np.float32, logits=shape, effects=(pool_size, len(EFFECT_GROUPS)), method_weight=shape)
    _check_arrays(arrays, np.bool_, curated_directions=(ranking.curated_directions.size and pool_size, 2))


def _check_reference_prior(prior: ReferencePrior) -> None:
    table, arrays = prior.table, prior.table.to_arrays()
    check_list("references", table.names, len(table.names), str)
    reference_shape, edge_shape, set_shape = (len(table.names),), (table.keys.size,), (table.set_keys.size,)
    _check_arrays(prior.to_arrays(), np.float64, weights=reference_shape, bonuses=(3,), trust=(2,))
    _check_arrays(arrays, np.int64, sizes=reference_shape, shared=reference_shape)
    _check_arrays(arrays, np.uint64, keys=edge_shape, set_keys=set_shape)
    _check_arrays(arrays, np.bool_, undirected=edge_shape)
    _check_arrays(arrays, np.int32, set_rows=set_shape)
    _check_arrays(arrays, np.int8, flags=table.flags.indices.shape)
    _check_indices(table.set_rows, table.keys.size, "set_rows")
    table.flags.check_format()
    _require_valid((np.diff(table.flags.indptr) >= 0).all(), "offsets")  # SciPy skips this if the last one is 0


def _list_prefixes(arrays: Arrays) -> set[str]:
    return {name.partition(".")[0] for name in arrays if "." in name}


def _check_arrays(arrays: Arrays, dtype: type, /, **shapes: tuple[int, ...]) -> None:
    for name, shape in shapes.items():
        check_array(name, arrays[name], dtype, *shape)


def _check_indices(array: Ints, upper_bound: int, name: str) -> None:
    _require_valid(((array >= 0) & (array < upper_bound)).all(), name)


def _require_valid(condition: object, name: str) -> None:
    if not condition:
        raise ValueError(f"`{name}` has an invalid size, index or value")

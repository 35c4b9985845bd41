"""Validate the arrays of an imported network, because the scoring kernels do not check bounds."""

import numpy as np

from models.core.arrays import Arrays, check_array, select_by_prefix
from models.gnn.attributes import FINGERPRINT_BITS
from models.gnn.recipe import OUTPUT_COUNT, Recipe
from models.learning.dataset import Dataset
from models.learning.loss_history import LOSSES_KEY
from models.learning.settings import TrainingSettings

_Shapes = dict[str, tuple[int, ...]]


def check_network_arrays(learned: Arrays, data: Dataset, settings: TrainingSettings, feature_width: int) -> None:
    """Raise KeyError for a missing array, and ValueError for an unexpected one or a wrong type, shape or value.

    The caller checks the arrays with the prefix "evidence", whose groups have `feature_width` columns.
    """
    width = _get_width(learned, "vectors")
    shapes: _Shapes = {"vectors": (data.node_count, width)}
    if "head.output" in learned:
        shapes |= _get_member_head_shapes(_get_width(learned, "head.member"), width, feature_width)
    else:
        shapes |= _get_pooled_head_shapes(learned, width, Recipe.from_settings(settings).directed)
    if select_by_prefix("attributes", learned):
        shapes |= _get_new_node_shapes(learned, data, width)
    if LOSSES_KEY in learned:
        shapes[LOSSES_KEY] = (max(len(learned[LOSSES_KEY]), 1), min(_get_width(learned, LOSSES_KEY), 2))
    for name in shapes.keys() | {name for name in learned if not name.startswith("evidence.")}:
        if name not in shapes:
            raise ValueError(f"`{name}` is not an array of a network")
        check_array(name, learned[name], np.int64 if name == "attributes.columns" else np.float32, *shapes[name])


def _get_width(learned: Arrays, name: str) -> int:
    return max(int(learned[name].shape[-1]), 1)


def _get_member_head_shapes(units: int, width: int, feature_width: int) -> _Shapes:
    return {
        "centre": (feature_width,),
        "scale": (feature_width,),
        "head.features": (feature_width + 1, units),
        "head.vectors": (2 * width + 1, units),
        "head.member": (units + 1, units),
        "head.replaced": (units + 1, 1),
        "head.candidate": (width + 2 * units + 1, units),
        "head.output": (units + 1, OUTPUT_COUNT),
    }


def _get_pooled_head_shapes(learned: Arrays, width: int, directed: bool) -> _Shapes:
    shapes: _Shapes = {"direction": (width, width), "direction_by_size": (1,)} if directed else {}
    for objective in ["sets", *(name for name in ("reactions", "sides", "pool") if f"{name}.weight" in learned)]:
        units = _get_width(learned, f"{objective}.output")
        shapes |= {f"{objective}.{name}": (units,) for name in ("bias", "by_size", "floor", "output")}
        shapes[f"{objective}.weight"] = (units, width)
    return shapes


def _get_new_node_shapes(learned: Arrays, data: Dataset, width: int) -> _Shapes:
    encoding = select_by_prefix("attributes", learned)
    shapes: _Shapes = {}
    if "columns" in encoding or "fingerprint_components" not in encoding:
        columns, features = encoding["columns"], data.nodes.features
        if features is None or ((columns < 0) | (columns >= features.shape[1])).any():
            raise ValueError("`attributes.columns` is out of range")
        shapes["attributes.columns"] = (columns.size,)
        if "components" in encoding:
            shapes["attributes.components"] = (columns.size, _get_width(encoding, "components"))
        elif (encoding["magnitudes"] > 0).all():
            shapes["attributes.magnitudes"] = (columns.size,)
    if "fingerprint_components" in encoding:
        shapes["attributes.fingerprint_components"] = (FINGERPRINT_BITS, _get_width(encoding, "fingerprint_components"))
    attribute_width = sum(shape[-1] for name, shape in shapes.items() if name != "attributes.columns")
    input_count, hidden = max(len(learned["layers.first"]) - 1, attribute_width), _get_width(learned, "layers.first")
    shapes |= {"layers.first": (input_count + 1, hidden), "layers.second": (hidden + 1, width)}
    return shapes | ({"layers.skip": (input_count + 1, width)} if "head.output" in learned else {})

"""Convert user data, such as a path, a DataFrame or a cobra model, to a file that the service can read."""

import io
import json
import os
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from hyperfill.client.errors import HyperfillError
from hyperfill.client.optional_dependencies import import_optional, is_instance
from hyperfill_shared.safe_csv import write_csv

type PathLike = str | os.PathLike[str]
type InputData = Any
"""A path, a file's bytes, a cobra.Model, a DataFrame, an XGI hypergraph, or hyperedges in a list or by id."""

_XGI_COLUMNS = {"node_column": "Node ID", "hyperedge_column": "Edge ID"}  # as in xgi.to_bipartite_pandas_dataframe


class InputFile(NamedTuple):
    """A file to upload. `options` are the read options implied by the source data."""

    name: str
    content: bytes
    options: Mapping[str, Any] = {}

    @property
    def multipart_field(self) -> tuple[str, bytes]:
        """The `(filename, content)` pair for a multipart form."""
        return self.name.encode(errors="replace").decode(), self.content


def to_input_file(data: InputData, options: Mapping[str, Any] | None = None) -> InputFile:
    if isinstance(data, InputFile):
        return data
    if isinstance(data, str | os.PathLike):
        path = Path(data).expanduser()
        return InputFile(path.name, path.read_bytes())
    if isinstance(data, bytes):
        return InputFile("data", data)
    if is_instance(data, "pandas", "DataFrame"):
        return _from_data_frame(data, options or {})
    if is_instance(data, "cobra", "Model"):
        return _from_cobra(data)
    if is_instance(data, "xgi", "Hypergraph", "DiHypergraph"):
        return _from_xgi(data)
    return InputFile("hyperedges.json", to_json(_build_document(data)), {"format": "json"})


def to_json(value: Any) -> bytes:
    return json.dumps(value, default=_to_serialisable).encode()


def _to_serialisable(value: Any) -> Any:
    """Convert a value that `json` cannot serialise: sets, dates, and NumPy, pandas and cobra objects."""
    if is_instance(value, "cobra", "Reaction"):
        tail = {metabolite.id: -amount for metabolite, amount in value.metabolites.items() if amount < 0}
        head = {metabolite.id: amount for metabolite, amount in value.metabolites.items() if amount > 0}
        if value.upper_bound <= 0 and value.lower_bound < 0:
            tail, head = head, tail
        return {"id": value.id, "tail": tail, "head": head, "reversible": value.reversibility}
    if is_instance(value, "cobra", "Metabolite"):
        return value.id
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)  # set order varies between runs, and training must be reproducible
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable):
        return list(value)
    return str(value)


def _build_document(data: Any) -> Any:
    if isinstance(data, Mapping):
        if "hyperedges" in data:
            return data
        return {"hyperedges": [_add_id(str(id), hyperedge) for id, hyperedge in data.items()]}
    if isinstance(data, Iterable):
        return {"hyperedges": data}
    raise TypeError(
        f"Cannot upload an object of type {type(data).__name__}. "
        f"Pass a path, a cobra.Model, a DataFrame, an XGI hypergraph or a list of hyperedges."
    )


def _add_id(id: str, hyperedge: Any) -> dict[str, Any]:
    if isinstance(hyperedge, Mapping):
        return {"id": id, **hyperedge}
    return {"id": id, "equation" if isinstance(hyperedge, str) else "nodes": hyperedge}


def _from_cobra(model: Any) -> InputFile:
    """Serialise as COBRA JSON, which is much faster than SBML. Use SBML for a minimised objective, which JSON lacks."""
    writers = import_optional("cobra").io
    if model.objective_direction == "max":
        return InputFile("model.json", to_json(writers.model_to_dict(model)), {"format": "cobra"})
    text = io.StringIO()
    writers.write_sbml_model(model, text)
    return InputFile("model.xml", text.getvalue().encode())


def _from_xgi(hypergraph: Any) -> InputFile:
    """Serialise as sorted HIF. XGI stores members in sets, whose varying order would make training irreproducible."""
    document = {"incidences": [], **import_optional("xgi").to_hif_dict(hypergraph, convert_nans=True)}
    edge_indices = {edge: index for index, edge in enumerate(hypergraph.edges)}
    document["incidences"].sort(key=lambda entry: (edge_indices[entry["edge"]], str(entry["node"])))
    document.get("nodes", []).sort(key=lambda entry: str(entry["node"]))
    return InputFile("hypergraph.hif.json", to_json(document), {"format": "hif"})


def _from_data_frame(frame: Any, options: Mapping[str, Any]) -> InputFile:
    read_options: dict[str, Any] = {"delimiter": ",", "encoding": "utf-8", "header": True}
    named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named_levels or None, drop=not named_levels).rename(columns=str)
    if not frame.columns.is_unique:
        raise HyperfillError("Several columns of the DataFrame have the same name. Rename them.")
    if list(frame.columns) == list(_XGI_COLUMNS.values()):
        read_options |= _XGI_COLUMNS
    if (column := _find_list_column(frame, options.get("node_column"))) is not None:
        if "hyperedge_column" not in options and "hyperedge" not in frame.columns:
            frame = frame.assign(hyperedge=range(len(frame)))
        read_options |= {"node_column": column, "hyperedge_column": "hyperedge"}
        frame = frame.assign(
            **{column: frame[column].map(lambda cell: _to_serialisable(cell) if _is_list(cell) else cell)}
        )
        frame = frame.explode(column)
    # pandas stores an integer column with missing values as floats. Convert back, so that id 254 is not written as
    # 254.0.
    cells = frame.convert_dtypes().astype(object)
    rows = cells.where(cells.notna(), None).itertuples(index=False, name=None)
    return InputFile("DataFrame.csv", write_csv(list(frame.columns), rows).encode(), read_options)


def _find_list_column(frame: Any, node_column: str | None) -> str | None:
    """Return the column whose cells are lists of nodes, or None."""
    columns = [name for name in frame.select_dtypes(object).columns if node_column in (None, name)]
    list_columns = [name for name in columns if any(map(_is_list, frame[name].dropna().head(100)))]
    if len(list_columns) > 1:
        raise HyperfillError(
            f"The columns {list_columns} all contain lists. Set `node_column` to the one with the nodes."
        )
    return list_columns[0] if list_columns else None


def _is_list(cell: Any) -> bool:
    return isinstance(cell, Iterable) and not isinstance(cell, str | bytes | Mapping)


def to_list(values: Any) -> list[Any]:
    """Return `values` as a list. A scalar, string or path becomes a one-element list."""
    is_single = isinstance(values, str | bytes | os.PathLike) or not isinstance(values, Iterable)
    return [values] if is_single else list(values)

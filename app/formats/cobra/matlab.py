"""Reads the `.mat` files of the COBRA Toolbox and RAVEN by converting them to a COBRA document."""

import io
import re
import struct
import zlib
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np
import scipy.sparse as sp

from app.formats.building.builder import HypergraphBuilder
from app.formats.cobra.reader import read_cobra_document
from app.formats.decoding.json_values import require_id
from app.formats.messages import quote_value, quote_values
from app.formats.options import ReadLimits
from models.core.errors import InvalidInputError

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_PRIMITIVE_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}  # numeric and text types
_SPARSE, _LAST_NUMERIC = 5, 15
_CHARACTERS = 4  # classes from this to _LAST_NUMERIC contain data; the others contain matrices
_COMPLEX = 0x800


def check_mat_structure(content: bytes, limits: ReadLimits) -> None:
    """Raise ValueError, struct.error or zlib.error if `content` is corrupt, and LimitError if it exceeds `limits`."""
    byte_order = "<" if content[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else ">"
    expanded_bytes = 0
    for element_type, data in _iter_elements(memoryview(content)[_HEADER_BYTES:], byte_order):
        variables = [(element_type, data)]
        if element_type == _COMPRESSED:
            decompressed = zlib.decompressobj().decompress(data, limits.upload_bytes - expanded_bytes + 1)
            expanded_bytes += len(decompressed)
            limits.check_limit("upload_bytes", expanded_bytes, "The MATLAB file expands to too many bytes")
            variables = list(_iter_elements(memoryview(decompressed), byte_order))
        for _, matrix in variables:
            _check_matrix(matrix, byte_order, limits, 1)


def _iter_elements(data: memoryview, byte_order: str) -> Iterator[tuple[int, memoryview]]:
    """Yield `(type, data)` for each element. Tags are 8 bytes, or 4 for an element of at most 4 bytes."""
    position = 0
    while position < len(data):
        element_type, size = struct.unpack_from(f"{byte_order}II", data, position)
        start = position + 8
        if element_type >> 16:
            element_type, size, start = element_type & 0xFFFF, element_type >> 16, position + 4
        if start + size > len(data):
            raise ValueError("an element is truncated")
        yield element_type, data[start : start + size]
        position = start + size if element_type == _COMPRESSED else position + (start - position + size + 7) // 8 * 8


def _check_matrix(data: memoryview, byte_order: str, limits: ReadLimits, depth: int) -> None:
    limits.check_limit("json_depth", depth, "The MATLAB file is nested too deeply")
    parts = list(_iter_elements(data, byte_order))
    if not parts:
        return
    (flags,) = struct.unpack_from(f"{byte_order}I", parts[0][1])
    contains_data = _CHARACTERS <= flags & 0xFF <= _LAST_NUMERIC
    # Flags, dimensions, name and values. A sparse matrix also has two index arrays.
    expected_part_count = 4 + 2 * (flags & 0xFF == _SPARSE) + bool(flags & _COMPLEX)
    if contains_data and (len(parts) != expected_part_count or len(parts[1][1]) < 8):
        raise ValueError("a matrix lacks its dimensions or its values")
    for element_type, part in parts:
        if element_type == _MATRIX and not contains_data:
            _check_matrix(part, byte_order, limits, depth + 1)
        elif element_type not in _PRIMITIVE_TYPES:
            raise ValueError("an element has an unknown type")


MATLAB_MAGIC = b"MATLAB 5.0 MAT-file"  # header of versions 5 to 7
_NAMESPACES = {
    "mets": {
        "inchis": "inchi",
        "metBiGGID": "bigg.metabolite",
        "metBioCycID": "biocyc",
        "metCasNumber": "cas",
        "metChEBIID": "chebi",
        "metHMDBID": "hmdb",
        "metInChIString": "inchi",
        "metKEGGID": "kegg.compound",
        "metMetaNetXID": "metanetx.chemical",
        "metPubChemID": "pubchem.compound",
        "metPubChemSubstance": "pubchem.substance",
        "metReactomeID": "reactome",
        "metSBOTerms": "sbo",
        "metSEEDID": "seed.compound",
        "metSmiles": "smiles",
        "metUniPathway": "unipathway.compound",
    },
    "rxns": {
        "eccodes": "ec-code",
        "rxnBiGGID": "bigg.reaction",
        "rxnBioCycID": "biocyc",
        "rxnECNumbers": "ec-code",
        "rxnKEGGID": "kegg.reaction",
        "rxnMetaNetXID": "metanetx.reaction",
        "rxnRheaID": "rhea",
        "rxnSBOTerms": "sbo",
        "rxnSEEDID": "seed.reaction",
    },
    "genes": {
        "geneEntrezID": "ncbigene",
        "geneNCBIProteinID": "ncbiprotein",
        "geneRefSeqID": "refseq",
        "geneUniprotID": "uniprot",
    },
}


def _normalise_field_name(field: str) -> str:
    """Lower-case `field`, since tools differ in case. Single letters are kept: `c` is the objective and
    `C` a matrix.
    """
    return field if len(field) == 1 else field.lower()


class _MatlabStruct:
    """The fields of a model struct. Tracks the unused fields for the import report."""

    def __init__(self, variable: Any) -> None:
        self._fields = {_normalise_field_name(name): variable[name].flat[0] for name in variable.dtype.names}
        self.unused = {_normalise_field_name(name): name for name in variable.dtype.names}

    def get_field(self, *names: str) -> Any:
        """Return the first non-empty field among `names`, or None. All of `names` are marked as used."""
        values = []
        for name in names:
            self.unused.pop(_normalise_field_name(name), None)
            values.append(self._fields.get(_normalise_field_name(name)))
        return next((value for value in values if value is not None and 0 not in np.shape(value)), None)

    def get_column(self, count: int | None, *names: str) -> list[Any]:
        """Return `count` strings or numbers from the first non-empty field among `names`, or `count` Nones."""
        field = self.get_field(*names)
        if field is None:
            return [None] * (count or 0)
        cells = np.ravel(field.toarray() if sp.issparse(field) else field)
        if count is not None and len(cells) != count:
            raise InvalidInputError(f"The model's field `{names[0]}` has {len(cells):,} entries; expected {count:,}.")
        return cells.astype(float).tolist() if cells.dtype.kind in "biuf" else [_read_cell_text(cell) for cell in cells]

    def get_annotations(self, count: int, section: str) -> list[dict[str, list[str]]]:
        result: list[dict[str, list[str]]] = [{} for _ in range(count)]
        for field, namespace in _NAMESPACES[section].items():
            for annotations, cell in zip(result, self.get_column(count, field), strict=True):
                if cell and type(cell) is str:
                    annotations[namespace] = (
                        [cell] if namespace in ("inchi", "smiles") else re.split(r"[,;] ?| or ", cell)
                    )
        miriams = self.get_field(f"{section[:-1]}Miriams")  # RAVEN: a struct of `name` and `value` cells, or empty
        for annotations, cell in zip(result, np.ravel(miriams), strict=True) if miriams is not None else ():
            for entry in np.ravel(cell) if np.asarray(cell).dtype.names else ():
                for name, value in zip(np.ravel(entry["name"]), np.ravel(entry["value"]), strict=True):
                    annotations.setdefault(_read_cell_text(name), []).append(_read_cell_text(value))
        return result


def read_matlab(content: bytes, builder: HypergraphBuilder) -> None:
    name, model = _find_model(content, builder.limits)
    try:
        document = _to_cobra_document(model, name, builder)
        is_boundary = model.get_column(len(document["metabolites"]), "unconstrained")
        builder.flux_model.unsupported_constraints = _find_unsupported_constraints(model, is_boundary)
    except (ValueError, TypeError, IndexError) as error:
        raise InvalidInputError(f"The MATLAB struct {quote_value(name)} is not a valid COBRA model: {error}.") from None
    read_cobra_document(document, builder)
    for metabolite in compress(document["metabolites"], is_boundary):
        builder.nodes.declare_node(require_id(metabolite["id"], "mets"), boundary=True)
    sense = _read_cell_text(model.get_field("osenseStr")) or ("min" if model.get_column(1, "osense") == [1] else "max")
    builder.flux_model.maximise = not sense.startswith("min")
    builder.findings.add_note("unused", *model.unused.values())


def _find_unsupported_constraints(model: _MatlabStruct, is_boundary: list[Any]) -> list[str]:
    """Describe the fields that make the problem differ from maximising `c v` subject to `S v = 0` and the bounds."""

    def has_nonzero(field: Any) -> bool:
        return field is not None and sp.coo_array(field).count_nonzero() > 0

    roles = {"C": "coupling constraints", "E": "extra variables", "F": "a quadratic objective"}
    descriptions = [f"`{name}` ({role})" for name, role in roles.items() if has_nonzero(model.get_field(name))]
    if (matrix := model.get_field("A")) is not None and np.shape(matrix) != np.shape(model.get_field("S")):
        descriptions.append("`A` (coupling constraints)")
    if (b := model.get_field("b")) is not None:
        rows = sp.coo_array(b if np.shape(b)[0] > 1 or len(is_boundary) == 1 else b.T).nonzero()[0].tolist()
        if not all(row < len(is_boundary) and is_boundary[row] for row in rows):
            descriptions.append("`b` (mass balances that are not zero)")
    if set("".join(map(str, model.get_column(None, "csense")))) & set("LG"):
        descriptions.append("`csense` (mass balances that are inequalities)")
    return descriptions


def _find_model(content: bytes, limits: ReadLimits) -> tuple[str, _MatlabStruct]:
    from scipy.io import loadmat  # slow to import, and few uploads need it

    try:
        check_mat_structure(content, limits)
        variables = loadmat(io.BytesIO(content))
    except InvalidInputError:
        raise
    except Exception as error:  # SciPy raises many exception types
        raise InvalidInputError(f"The MATLAB file is truncated or damaged: {error}.") from None
    variables = {name: value for name, value in variables.items() if not name.startswith("__")}
    models = [
        name
        for name, value in variables.items()
        if value.size == 1 and {"S", "rxns", "mets"} <= set(value.dtype.names or ())
    ]
    if len(models) > 1:
        raise InvalidInputError(
            f"The MATLAB file contains several models: {quote_values(models)}. Save one of them to a separate file."
        )
    if not models:
        raise InvalidInputError(
            "The MATLAB file contains no COBRA model, which is a struct with the fields S, rxns and mets. "
            f"Its variables are: {quote_values(list(variables)) or 'none'}."
        )
    return models[0], _MatlabStruct(variables[models[0]])


def _to_cobra_document(model: _MatlabStruct, name: str, builder: HypergraphBuilder) -> dict[str, Any]:
    mets, rxns, genes = (model.get_column(None, field) for field in ("mets", "rxns", "genes"))
    builder.check_capacity(len(rxns))
    comps = model.get_column(None, "comps")
    compartment_indices = model.get_column(len(mets), "metComps")
    metabolites = {
        "id": mets,
        "name": model.get_column(len(mets), "metNames"),
        "formula": model.get_column(len(mets), "metFormulas"),
        "charge": model.get_column(len(mets), "metCharges", "metCharge"),
        "compartment": [comps[int(index) - 1] if index and comps else None for index in compartment_indices],
        "annotation": model.get_annotations(len(mets), "mets"),
    }
    reactions = {
        "id": rxns,
        "name": model.get_column(len(rxns), "rxnNames"),
        "metabolites": _read_stoichiometry(model.get_field("S"), mets, len(rxns)),
        "lower_bound": _read_lower_bounds(model, len(rxns)),
        "upper_bound": model.get_column(len(rxns), "ub"),
        "objective_coefficient": model.get_column(len(rxns), "c"),
        "gene_reaction_rule": _read_gene_rules(model, genes, len(rxns)),
        "subsystem": model.get_column(len(rxns), "subSystems"),
        "annotation": model.get_annotations(len(rxns), "rxns"),
    }
    gene_columns = {
        "id": genes,
        "name": model.get_column(len(genes), "geneNames", "geneShortNames"),
        "annotation": model.get_annotations(len(genes), "genes"),
    }
    return {
        "id": _read_cell_text(model.get_field("modelID", "id", "description")) or name,
        "metabolites": _to_records(metabolites),
        "reactions": _to_records(reactions),
        "genes": _to_records(gene_columns),
        "compartments": dict(zip(comps, model.get_column(len(comps), "compNames"), strict=True)),
    }


def _read_stoichiometry(field: Any, mets: list[str], count: int) -> list[dict[str, float]]:
    if np.shape(field) != (len(mets), count):
        raise ValueError(f"S has the shape {np.shape(field)}, but there are {len(mets)} mets and {count} rxns")
    matrix = sp.csc_array(field, dtype=float)
    matrix.check_format()
    spans = (slice(*matrix.indptr[column : column + 2]) for column in range(count))
    return [
        {mets[row]: value for row, value in zip(matrix.indices[span], matrix.data[span].tolist(), strict=True)}
        for span in spans
    ]


def _read_lower_bounds(model: _MatlabStruct, count: int) -> list[float | None]:
    pairs = zip(model.get_column(count, "lb"), model.get_column(count, "rev"), strict=True)
    return [-np.inf if lower is None and reversible else lower for lower, reversible in pairs]


def _read_gene_rules(model: _MatlabStruct, genes: list[str], count: int) -> list[str | None]:
    """Return `grRules`, falling back to `rules`, which refers to genes by index, as in `x(1) | x(2)`."""
    model.get_field("rxnGeneMat")  # redundant with the rules; mark it as used
    pairs = zip(model.get_column(count, "grRules"), model.get_column(count, "rules"), strict=True)
    return [
        rule_with_ids or re.sub(r"x\((\d+)\)", lambda match: genes[int(match[1]) - 1], rule_with_indices or "")
        for rule_with_ids, rule_with_indices in pairs
    ]


def _to_records(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _read_cell_text(cell: Any) -> str:
    """Return the first string in `cell`. Cells can be nested, as a reaction's subsystems are."""
    while isinstance(cell, np.ndarray):
        cell = cell.flat[0] if cell.size else ""
    return str(cell).strip() if isinstance(cell, str) else ""

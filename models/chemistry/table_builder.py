"""Derives the compound table's arrays from the data in eQuilibrator's wheels.

Only `compound_table` runs this, in a subprocess: eQuilibrator takes seconds and hundreds of megabytes to load.
"""

import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import combinations
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import equilibrator_api
import numpy as np
import scipy.sparse as sp
from component_contribution import CCModelParameters, Preprocessor
from equilibrator_api.phased_compound import PhasedCompound
from equilibrator_cache import (
    Compound,
    CompoundIdentifier,
    CompoundMicrospecies,
    Registry,
    create_compound_cache_from_sqlite_file,
)
from equilibrator_cache_data import MINI_COMPOUND_CACHE_PATH
from rdkit import Chem

from hyperfill_shared.cpu import get_core_count
from models.chemistry.compound_table import (
    INCHI_KEY_LENGTH,
    SKELETON_LENGTH,
    KeyKind,
    hash_key,
    normalise_id,
    normalise_name,
)
from models.chemistry.molecules import compute_fingerprint, convert_inchi, describe_molecule, format_formula
from models.core.arrays import Arrays, Ints, compute_offsets

_MAX_PROCESSES = 4
# eQuilibrator's registries, by their identifiers.org namespace. The others have bare numbers or URLs as ids.
_NAMESPACES = {
    "bigg.metabolite": "bigg.metabolite",
    "seed": "seed.compound",
    "kegg": "kegg.compound",
    "metanetx.chemical": "metanetx.chemical",
    "chebi": "chebi",
    "metacyc.compound": "biocyc",
    "hmdb": "hmdb",
    "lipidmaps": "lipidmaps",
    "swisslipid": "slm",
}
_INCHI_KEY = re.compile(r"[A-Z]{14}-[A-Z]{10}-[A-Z]")
_PROTON_INCHI, _WATER_INCHI = "InChI=1S/p+1", "InChI=1S/H2O/h1H2"
_SMILES_OF_HYDROGEN = {_PROTON_INCHI: "[H+]", "InChI=1S/H2/h1H": "[H][H]"}  # the database has none for these


@dataclass
class _Entry:
    """One compound of eQuilibrator's database."""

    database_id: int
    inchi_key: str
    inchi: str
    smiles: str
    atom_counts: dict[str, int]  # with the electrons under `e-`
    group_vector: list[int] | None
    names: list[str] = field(default_factory=list)
    identifiers: list[tuple[str, str]] = field(default_factory=list)  # namespace and id
    microspecies: list[Any] = field(default_factory=list)


def _read_entries() -> list[_Entry]:
    # Any other way of opening the cache downloads the full database when a compound is missing.
    session = create_compound_cache_from_sqlite_file(MINI_COMPOUND_CACHE_PATH).session
    columns = Compound.id, Compound.inchi_key, Compound.inchi, Compound.smiles, Compound.atom_bag, Compound.group_vector
    entries = {}
    for database_id, inchi_key, inchi, smiles, atom_counts, group_vector in session.query(*columns).order_by(
        columns[0]
    ):
        inchi_key, inchi, smiles = ((text or "").strip() for text in (inchi_key, inchi, smiles))
        smiles = _SMILES_OF_HYDROGEN.get(inchi) or smiles or (inchi and convert_inchi(inchi)) or ""
        if inchi and not inchi_key:
            inchi_key = Chem.InchiToInchiKey(inchi) or ""  # type: ignore[no-untyped-call]
        entries[database_id] = _Entry(database_id, inchi_key, inchi, smiles, atom_counts or {}, group_vector)
    registries = dict(session.query(Registry.id, Registry.namespace).all())
    identifiers = session.query(
        CompoundIdentifier.compound_id, CompoundIdentifier.registry_id, CompoundIdentifier.accession
    )
    for database_id, registry_id, accession in identifiers.order_by(CompoundIdentifier.id):
        registry, entry = registries[registry_id], entries[database_id]
        if registry == "synonyms" and not _INCHI_KEY.fullmatch(accession):
            entry.names.append(accession.strip())
        elif registry in _NAMESPACES and not accession.startswith("M_"):
            entry.identifiers.append((_NAMESPACES[registry], accession))
    for microspecies in session.query(CompoundMicrospecies):
        entries[microspecies.compound_id].microspecies.append(microspecies)
    return list(entries.values())


def _extract_stereo_layers(inchi: str) -> str:
    """Return the defined stereo descriptors of an InChI, as in `b2-1+ t3- t4+`, with the `/m` inversion applied."""
    layers: dict[str, str] = {}
    for layer in inchi.split("/")[2:]:
        layers.setdefault(layer[:1], layer[1:])
    centres = layers.get("t", "")
    if "1" in layers.get("m", ""):
        centres = centres.translate(str.maketrans("+-", "-+"))
    descriptors = [
        prefix + descriptor
        for prefix, text in (("b", layers.get("b", "")), ("t", centres))
        for descriptor in re.split("[,;]", text)
        if descriptor.endswith(("+", "-"))
    ]
    return " ".join(descriptors)


def _are_duplicates(first: _Entry, second: _Entry) -> bool:
    """Compare two entries with the same connectivity.

    Databases often disagree on the double bonds of a long chain. Entries that differ only in several of those are one
    compound if either is listed under the other's main name. A single double bond, as in fumarate and maleate, or any
    stereocentre keeps them apart.
    """
    if first.inchi_key[:INCHI_KEY_LENGTH] == second.inchi_key[:INCHI_KEY_LENGTH]:
        return True
    differences = set(_extract_stereo_layers(first.inchi).split()) ^ set(_extract_stereo_layers(second.inchi).split())
    if any(descriptor[0] == "t" for descriptor in differences) or len({bond[:-1] for bond in differences}) < 3:
        return False
    first_names, second_names = (list(map(normalise_name, entry.names)) for entry in (first, second))
    return bool(set(first_names[:1]) & set(second_names) or set(second_names[:1]) & set(first_names))


def _merge_duplicates(entries: list[_Entry], preference: Sequence[Any]) -> Ints:
    """Return each row's canonical row: among its duplicates, the one with the lowest `preference`."""
    by_skeleton = defaultdict(list)
    for row, entry in enumerate(entries):
        if entry.inchi_key:
            by_skeleton[entry.inchi_key[:SKELETON_LENGTH]].append(row)
    pairs = [
        (first, second)
        for rows in by_skeleton.values()
        for first, second in combinations(rows, 2)
        if _are_duplicates(entries[first], entries[second])
    ]
    graph = sp.coo_array((np.ones(len(pairs)), np.transpose(pairs)), shape=(len(entries), len(entries)))
    components = sp.csgraph.connected_components(graph, directed=False)[1].tolist()
    best_rows: dict[int, int] = {}
    for row in sorted(range(len(entries)), key=preference.__getitem__):
        best_rows.setdefault(components[row], row)
    return np.array([best_rows[component] for component in components], np.int32)


def _generate_keys(entry: _Entry) -> Iterator[tuple[KeyKind, str]]:
    for namespace, identifier in entry.identifiers:
        if namespace == "biocyc":
            identifier = f"META:{identifier}"  # MetaCyc's `PI` or `CO-A` would collide with other databases' ids
        elif namespace == "hmdb":
            yield "id", f"HMDB{identifier.removeprefix('HMDB'):0>7}"  # the current ids have seven digits
            yield "folded_id", f"hmdb{identifier.removeprefix('HMDB'):0>7}"
        yield "id", normalise_id(identifier)
        yield "folded_id", normalise_id(identifier).lower()
    for name in entry.names:
        yield "name", name
        yield "folded_name", normalise_name(name)
    if entry.inchi_key:
        yield "inchi_key", entry.inchi_key[:INCHI_KEY_LENGTH]
        yield "skeleton", entry.inchi_key[:SKELETON_LENGTH]


def _build_key_index(entries: list[_Entry], canonical_rows: Ints) -> Arrays:
    """Sort the keys by hash. Rows of one key keep the database's order, which has common compounds first."""
    pairs = {
        (hash_key(kind, key), row)
        for entry, row in zip(entries, canonical_rows.tolist(), strict=True)
        for kind, key in _generate_keys(entry)
    }
    hashes, rows = np.array(list(pairs), np.uint64).T
    order = np.lexsort((rows, hashes))
    return {"key_hashes": hashes[order], "key_rows": rows[order].astype(np.int32)}


def _pack_text(column: str, values: list[str]) -> Arrays:
    encoded = [value.encode() for value in values]
    offsets = compute_offsets(np.array(list(map(len, encoded))))
    return {f"{column}_text": np.frombuffer(b"".join(encoded), np.uint8), f"{column}_offsets": offsets}


def _pack_rows(name: str, matrix: sp.csr_array) -> Arrays:
    return {
        f"{name}_offsets": matrix.indptr.astype(np.int64),
        f"{name}_columns": matrix.indices.astype(np.int32),
        f"{name}_values": matrix.data.astype(np.float32),
    }


def _build_energies(entries: list[_Entry], predictor: Any, training_columns: dict[int, int]) -> Arrays:
    """Compute each compound's transformed formation energy at 1 mM, and its component-contribution vector.

    A reaction with the summed vector x has the variance x' C x, and no estimate if x' N x > 0.
    """
    conditions = {
        "pH": equilibrator_api.default_physiological_p_h.m_as(""),
        "pMg": equilibrator_api.default_physiological_p_mg.m_as(""),
        "ionic_strength_M": equilibrator_api.default_physiological_ionic_strength.m_as("M"),
        "T_in_K": equilibrator_api.default_physiological_temperature.m_as("K"),
    }
    rt = (equilibrator_api.R * equilibrator_api.default_physiological_temperature).m_as("kJ/mol")
    ln_concentration = np.log(equilibrator_api.physiological_concentration.m_as("M"))
    energies = np.full(len(entries), np.nan)
    vectors = sp.lil_array((len(entries), len(predictor.mu)))
    for row, entry in enumerate(entries):
        if entry.inchi == _PROTON_INCHI:
            energies[row] = 0  # the Legendre transform accounts for protons
        elif entry.microspecies and (entry.database_id in training_columns or any(entry.group_vector or ())):
            vector = np.zeros(len(predictor.mu))
            if entry.database_id in training_columns:
                vector[training_columns[entry.database_id]] = 1
            else:
                vector[predictor.Nc :] = entry.group_vector
            columns = np.flatnonzero(vector)
            vectors.rows[row], vectors.data[row] = columns.tolist(), vector[columns].tolist()
            transform = -rt * np.logaddexp.reduce([-species.transform(**conditions) for species in entry.microspecies])
            is_solute = (
                PhasedCompound(Compound(inchi=entry.inchi)).phase == "aqueous" if len(entry.inchi) < 20 else True
            )
            energies[row] = predictor.mu @ vector + transform + is_solute * rt * ln_concentration
    return {
        "energies": energies,
        "is_solvent": np.array([entry.inchi in (_PROTON_INCHI, _WATER_INCHI) for entry in entries]),
        "covariance": predictor.L_c.T @ predictor.L_c,
        "null_space": np.ascontiguousarray(predictor.L_inf.T),
        **_pack_rows("component", vectors.tocsr()),
    }


def _build_compositions(entries: list[_Entry]) -> Arrays:
    """Count electrons and every element but hydrogen: what a reaction conserves, whatever its protons."""
    symbols = sorted({symbol for entry in entries for symbol in entry.atom_counts} - {"H"})
    counts = [[entry.atom_counts.get(symbol, 0) for symbol in symbols] for entry in entries]
    return _pack_rows("composition", sp.csr_array(np.array(counts)))


def _build_structures(entries: list[_Entry]) -> Arrays:
    periodic_table = Chem.GetPeriodicTable()
    smiles, formulas, charges, fingerprints = [], [], [], []
    with ProcessPoolExecutor(min(get_core_count(), _MAX_PROCESSES), get_context("fork")) as executor:
        computed = list(executor.map(compute_fingerprint, [entry.smiles for entry in entries], chunksize=500))
    for entry, fingerprint in zip(entries, computed, strict=True):
        fingerprints.append(fingerprint or compute_fingerprint("[H+]"))
        smiles.append(entry.smiles if fingerprint else "")
        atom_counts = Counter({symbol: count for symbol, count in entry.atom_counts.items() if symbol != "e-"})
        if atom_counts and "*" not in atom_counts:
            proton_count = sum(periodic_table.GetAtomicNumber(symbol) * count for symbol, count in atom_counts.items())
            formulas.append(format_formula(atom_counts))
            charges.append(proton_count - entry.atom_counts.get("e-", 0))
        else:
            molecule = describe_molecule(entry.smiles)
            formulas.append(molecule.formula if molecule else "")
            charges.append(molecule.charge if molecule else 0)
    keys, counts = zip(*filter(None, fingerprints), strict=True)
    return {
        **_pack_text("smiles", smiles),
        **_pack_text("formula", formulas),
        "charges": np.array(charges, np.int16),
        "fingerprint_offsets": compute_offsets(np.array(list(map(len, keys)))),
        "fingerprint_keys": np.concatenate(keys),
        "fingerprint_counts": np.concatenate(counts),
    }


def _build_measured_reactions(entries: list[_Entry], canonical_rows: Ints, stoichiometry: Any) -> Arrays:
    """List the distinct enzymatic reactions that eQuilibrator was trained on, most of them from NIST's TECRDB.

    `stoichiometry` is a data frame [compounds, measurements]. Formation energies and half reactions are left out.
    """
    rows_by_id = {entry.database_id: row for row, entry in enumerate(entries)}
    reactions = set()
    for column in np.unique(stoichiometry.to_numpy().T, axis=0):
        members = [(rows_by_id.get(stoichiometry.index[i], -1), column[i]) for i in np.flatnonzero(column)]
        if len(members) < 2 or not all(row >= 0 and entries[row].smiles for row, _ in members):
            continue
        imbalance = Counter[str]()
        for row, coefficient in members:
            imbalance.update({symbol: coefficient * count for symbol, count in entries[row].atom_counts.items()})
        if not any(count for symbol, count in imbalance.items() if symbol != "H"):
            sign = np.sign(members[0][1])
            reactions.add(tuple((canonical_rows[row], sign * coefficient) for row, coefficient in members))
    matrix = sp.lil_array((len(reactions), len(entries)))
    for index, reaction in enumerate(sorted(reactions)):
        for row, coefficient in reaction:
            matrix[index, row] += coefficient
    return _pack_rows("reaction", matrix.tocsr())


def build_arrays() -> Arrays:
    entries = _read_entries()
    parameters = CCModelParameters.from_bundled()  # `load_default` falls back to a download
    training_columns = {database_id: column for column, database_id in enumerate(parameters.train_G.index)}
    arrays = _build_energies(entries, Preprocessor(parameters), training_columns)
    # Of duplicates, prefer one with measured energies, then one with an estimate.
    preference = [
        (entry.database_id not in training_columns, bool(np.isnan(energy)), entry.database_id)
        for entry, energy in zip(entries, arrays["energies"], strict=True)
    ]
    arrays["canonical_rows"] = canonical_rows = _merge_duplicates(entries, preference)
    identifiers: list[list[str]] = [[] for _ in entries]
    for entry, row in zip(entries, canonical_rows, strict=True):
        identifiers[row] += [f"{namespace} {identifier}" for namespace, identifier in entry.identifiers]
    return {
        **arrays,
        **_build_key_index(entries, canonical_rows),
        **_build_compositions(entries),
        **_build_measured_reactions(entries, canonical_rows, parameters.train_S),
        **_build_structures(entries),
        **_pack_text("name", [entry.names[0] if entry.names else "" for entry in entries]),
        **_pack_text("inchi_key", [entry.inchi_key for entry in entries]),
        **_pack_text("stereo", [_extract_stereo_layers(entry.inchi) for entry in entries]),
        **_pack_text("identifiers", ["\n".join(lines) for lines in identifiers]),
    }


def main() -> None:
    """Write the arrays to the directory in the last command-line argument."""
    for name, array in build_arrays().items():
        with Path(sys.argv[-1], f"{name}.npy").open("wb") as file:
            np.save(file, array)
            file.flush()
            os.fsync(file.fileno())

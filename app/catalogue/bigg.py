"""The catalogue's contents: BiGG's reactions as a pool, its curated models as references, and named media."""

import gzip
import json
import threading
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from typing import NamedTuple, get_args
from xml.parsers import expat

import numpy as np

from app.catalogue.files import (
    CURATED_UNIVERSE_FILES,
    MEDIA_FILE,
    MODELS_FILE,
    ORGANISMS_FILE,
    UNIVERSE_FILE,
    get_data_path,
    load_cached,
    read_data_rows,
)
from app.formats import ReadLimits, ReadOptions, Upload, read_upload
from app.formats.fill_inputs.media import DEFAULT_UPTAKE
from app.formats.messages import quote_value, quote_values
from models.chemistry.id_normalisation import unescape_sbml_id
from models.chemistry.identifiers import SEED, MetaboliteIndex
from models.core.arrays import Arrays, Floats, Ints, pack_arrays, unpack_arrays
from models.core.errors import InvalidInputError
from models.core.garbage_collection import pause_garbage_collection
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import DEFAULT_BOUND, Hypergraph
from models.core.nodes import Annotations, Nodes
from models.gapfilling.schemas import Medium
from models.pools.catalogue import Catalogue, CataloguePool, Domain
from models.pools.references import BACKWARDS, FORWARDS, PRESENT, Reference, find_regular_edges
from models.pools.training import GapWeights

_LOAD_LOCK = threading.RLock()  # concurrent requests share one parse
_SCREENING_SOURCE_GLOBS = ("models/pools/catalogue.py", "models/pools/screening.py")
_RANKING_SOURCE_GLOBS = ("models/pools/*.py", "models/chemistry/*.py", "models/learning/logistic_regression.py")


def load_pool() -> Hypergraph:
    """Return the whole BiGG universe as a hypergraph, loaded once per process."""
    with _LOAD_LOCK:
        return _load_cached_pool()


@cache
def _load_cached_pool() -> Hypergraph:
    with pause_garbage_collection():
        return Hypergraph.from_bytes(load_cached("pool", _parse_pool))


def _parse_pool() -> bytes:
    """Parse and serialise the universe. It has no subsystems, so each reaction gets its most common one
    in the models.
    """
    universe = read_upload(Upload(get_data_path(UNIVERSE_FILE).read_bytes()), ReadOptions(), ReadLimits()).hypergraph
    subsystem_counts = defaultdict[str, Counter[str]](Counter)
    for row in read_data_rows(MODELS_FILE):
        if row["subsystem"]:
            subsystem_counts[row["reaction"]][row["subsystem"]] += 1
    most_common_subsystems = {reaction: counts.most_common(1)[0][0] for reaction, counts in subsystem_counts.items()}
    subsystems = [most_common_subsystems.get(universe.get_edge_id(row)) for row in range(len(universe.edges))]
    return replace(universe, subsystems=subsystems).to_bytes()


def _load_domain_pool(domain: Domain) -> CataloguePool:
    with _LOAD_LOCK:
        return _load_cached_domain_pool(domain)


@cache
def _load_cached_domain_pool(domain: Domain) -> CataloguePool:
    if domain == "eukaryote":
        return _build_full_pool()
    with pause_garbage_collection():
        return CataloguePool.from_bytes(
            load_cached(domain, lambda: _build_full_pool().select_prokaryotic().to_bytes(), _SCREENING_SOURCE_GLOBS)
        )


def _build_full_pool() -> CataloguePool:
    universe, (arrays, organisms) = load_pool(), _load_models()
    flags = np.zeros((len(universe.edges), len(organisms)), np.int8)
    for column, model in enumerate(organisms):
        lower, upper = arrays[f"{model}.bounds"].T
        flags[arrays[f"{model}.rows"], column] = PRESENT | FORWARDS * (upper > 0) | BACKWARDS * (lower < 0)
    flags[~find_regular_edges(universe)] = 0
    kingdoms = {row["model"]: row["kingdom"] for row in read_data_rows(ORGANISMS_FILE)}
    return CataloguePool(
        universe,
        list_reference_names(),
        flags,
        np.count_nonzero(flags, axis=0),
        np.array([kingdoms[model] == "Eukarya" for model in organisms]),
        np.frombuffer(load_cached("directions", _parse_curated_directions), bool).reshape(-1, 2),
        np.zeros(len(flags), bool),
    )


def _parse_curated_directions() -> bytes:
    """Return [reactions, 2] booleans: whether any of CarveMe's curated universes allows forward and backward flux."""
    rows = {id: row for row, id in enumerate(load_pool().edge_ids or ())}
    directions = np.zeros((len(rows), 2), bool)
    bounds: dict[str, float] = {}

    def read_element(name: str, attributes: dict[str, str]) -> None:
        if name == "parameter":
            bounds[attributes["id"]] = float(attributes["value"])
        elif name == "reaction" and (id := unescape_sbml_id(attributes["id"].removeprefix("R_"))) in rows:
            lower, upper = bounds[attributes["fbc:lowerFluxBound"]], bounds[attributes["fbc:upperFluxBound"]]
            directions[rows[id]] |= upper > 0, lower < 0

    for name in CURATED_UNIVERSE_FILES:
        parser = expat.ParserCreate()
        parser.StartElementHandler = read_element
        parser.Parse(gzip.decompress(get_data_path(name).read_bytes()), True)
    return directions.tobytes()


@cache
def _load_weights(domain: Domain) -> GapWeights:
    def fit_weights() -> bytes:
        return json.dumps(_load_domain_pool(domain).fit_weights(domain)).encode()

    return GapWeights(*json.loads(load_cached(f"{domain}-weights", fit_weights, _RANKING_SOURCE_GLOBS)))


def build_caches() -> None:
    """Parse the catalogue and fit its rankers, so that no request has to."""
    _load_medium_compounds()
    for domain in get_args(Domain):
        _load_domain_pool(domain)
        _load_weights(domain)


def load_organisms() -> dict[str, str]:
    """Return the organism of each curated model, keyed by BiGG model id."""
    return dict(_load_models()[1])


def list_reference_names() -> list[str]:
    """Return the display name of each reference, such as `Escherichia coli (iML1515)`."""
    return [f"{' '.join(organism.split()[:2])} ({model})" for model, organism in load_organisms().items()]


@cache
def load_references() -> tuple[Reference, ...]:
    """Return the curated models, in the order of `list_reference_names`."""
    arrays, universe = _load_models()[0], load_pool()
    nodes = replace(universe.nodes, aliases={})  # copying aliases would dominate the run time
    return tuple(
        Reference(name, _assemble_model(universe, nodes, arrays[f"{model}.rows"], arrays[f"{model}.bounds"]))
        for name, model in zip(list_reference_names(), load_organisms(), strict=True)
    )


def _assemble_model(universe: Hypergraph, nodes: Nodes, rows: Ints, bounds: Floats) -> Hypergraph:
    """Build a model from `rows` of `universe`. Backward-only reactions are flipped, as in the file readers."""
    backward = (bounds[:, 0] < 0) & (bounds[:, 1] <= 0)
    edges = universe.edges.select_rows(rows).swap_sides(backward)
    bounds = np.where(backward[:, None], -bounds[:, ::-1], bounds) + 0.0
    used_nodes, node_indices = np.unique(edges.nodes, return_inverse=True)
    return Hypergraph(
        nodes.select_rows(used_nodes.tolist()),
        Hyperedges.from_sizes(edges.sizes, node_indices, edges.coefficients, bounds[:, 0] < 0),
        universe.pseudo[rows],
        [universe.get_edge_id(row) for row in rows.tolist()],
        bounds=bounds,
    )


@cache
def _load_models() -> tuple[Arrays, dict[str, str]]:
    return unpack_arrays(load_cached("models", _parse_models))


def _parse_models() -> bytes:
    reaction_indices = {id: row for row, id in enumerate(load_pool().edge_ids or ())}
    models = defaultdict[str, dict[int, tuple[float, float]]](dict)
    for row in read_data_rows(MODELS_FILE):
        # A duplicated reaction is named `PGM_copy1` and `PGM_copy2`. Take the union of their bounds.
        reaction_index = reaction_indices.get(
            row["reaction"], reaction_indices.get(row["reaction"].rpartition("_copy")[0])
        )
        if reaction_index is not None:
            lower, upper = models[row["model"]].get(reaction_index, (0, 0))
            models[row["model"]][reaction_index] = min(lower, float(row["lb"])), max(upper, float(row["ub"]))
    arrays: Arrays = {}
    for model, reactions in models.items():
        arrays[f"{model}.rows"] = np.array(list(reactions))
        arrays[f"{model}.bounds"] = np.clip(list(reactions.values()), -DEFAULT_BOUND, DEFAULT_BOUND)
    return pack_arrays(
        arrays, {row["model"]: row["organism"] for row in read_data_rows(ORGANISMS_FILE) if row["model"] in models}
    )


CATALOGUE = Catalogue(_load_domain_pool, _load_weights, load_references)

_SINGLE_STATE_IONS = ("Ca", "Cl", "Co", "K", "Mg", "Mn", "Na", "Ni", "Zn")  # one oxidation state in models


class NamedMedium(NamedTuple):
    description: str
    compounds: Medium  # keyed by BiGG id


@cache
def load_media() -> dict[str, NamedMedium]:
    """Return the catalogue's media, keyed by name."""
    media: dict[str, NamedMedium] = {}
    for row in read_data_rows(MEDIA_FILE):
        media.setdefault(row["medium"], NamedMedium(row["description"], {})).compounds[row["compound"]] = DEFAULT_UPTAKE
    return media


def get_medium(name: str, nodes: Nodes | None = None) -> Medium:
    """Return the medium `name`, matched case-insensitively. With a draft's `nodes`, map its compounds to their ids."""
    named_medium = next(
        (medium for known_name, medium in load_media().items() if known_name.casefold() == name.casefold()), None
    )
    if named_medium is None:
        raise InvalidInputError(
            f"The catalogue has no medium {quote_value(name)}. It has {quote_values(list(load_media()))}.",
            code="unknown_medium",
        )
    if nodes is None:
        return dict(named_medium.compounds)
    draft = MetaboliteIndex(nodes)
    return {_map_compound_id(compound, draft): uptake for compound, uptake in named_medium.compounds.items()}


@cache
def _load_medium_compounds() -> dict[str, tuple[str | None, Annotations]]:
    """Return the formula and annotations of each compound in the media, without loading the pool."""

    def extract_compounds() -> bytes:
        nodes = load_pool().nodes
        rows = {id: nodes.index.get(f"{id}_e") for medium in load_media().values() for id in medium.compounds}
        annotations = nodes.annotations or [None] * len(nodes)
        compounds = {id: (nodes.formulas[row], annotations[row] or {}) for id, row in rows.items() if row is not None}
        return json.dumps(compounds).encode()

    compounds: dict[str, tuple[str | None, Annotations]] = json.loads(load_cached("media", extract_compounds))
    return compounds


def _map_compound_id(compound: str, draft: MetaboliteIndex) -> str:
    """Return the id of `compound` in the draft's external compartment, or else its id in the draft's namespace."""
    formula, annotations = _load_medium_compounds().get(compound, (None, {}))
    # Where ModelSEED has several ids for one compound, its models use the oldest.
    seed_ids = sorted(annotations.get(SEED, []))
    ids = [compound, *seed_ids, *annotations.get("kegg.compound", []), *annotations.get("metanetx.chemical", [])]
    if (candidate := draft.find_in_compartment(draft.external, *ids)) is not None:
        return draft.nodes.ids[candidate]
    if (cytosol_node := draft.find_in_compartment(draft.cytosol, *ids)) is not None and draft.suffixes[cytosol_node]:
        return draft.compounds[cytosol_node]
    # BiGG lacks cross-references for some ions. An ion has no isomers, so match it by formula.
    ion_ids = {id for id, candidate in zip(draft.compounds, draft.nodes.formulas, strict=True) if candidate == formula}
    if formula in _SINGLE_STATE_IONS and len(ion_ids) == 1:
        return ion_ids.pop()
    return seed_ids[0] if seed_ids and draft.uses_seed else compound

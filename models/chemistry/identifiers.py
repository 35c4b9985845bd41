"""Identify the compound and location of each metabolite in any naming scheme."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache

import numpy as np

from models.chemistry.id_normalisation import split_compartment, unescape_sbml_id
from models.core.arrays import Bools
from models.core.nodes import Annotations, Nodes

CYTOSOL, EXTERNAL = "c", "e"
BIGG, SEED = "bigg.metabolite", "seed.compound"
SEED_ID = re.compile(r"cpd[0-9]{5}")

# Locations are BiGG's compartment letters. The digits are the compartment indices of ModelSEED's table.
_LOCATIONS = {
    CYTOSOL: r"0|in|cyt|cyto(?:sol|plasm).*|intra.?cellular.*",
    EXTERNAL: r"1|out|ext|extra.?(?:cellular|organism).*|external.*|medium|environment",
    "p": r"2|periplasm.*",
    "m": r"mitochondri(?:on|a|al matrix)",
    "n": r"nucleus",
    "x": r"peroxisome.*",
    "r": r"er|endoplasmic.reticulum",
    "g": r"golgi(?:.apparatus)?",
    "v": r"vacuole",
    "l": r"lysosome",
    "h": r"chloroplast",
}
# The prefix that makes each database's ids unique across databases. It is empty where they already are.
_PREFIXES = {BIGG: "", SEED: "", "kegg.compound": "", "metanetx.chemical": ""}
_PREFIXES |= {"chebi": "CHEBI:", "biocyc": "META:", "hmdb": "", "inchikey": "", "inchi_key": ""}
_PUNCTUATION = re.compile(r"[\W_]+")
_PROTON = frozenset(("h", "cpd00067", "C00080"))
_WATER = frozenset(("h2o", "cpd00001", "C00001"))
_ENZYME_PREFIXES = ("prot_", "ENZYME_")
_EXCHANGE = re.compile(r"^(?:R_)?EX_")


@lru_cache(maxsize=1024)
def normalise_location(compartment: str) -> str:
    """Return the location code of `compartment`: `c`, `c0`, `C_c`, `0` and `Cytosol` all map to `c`."""
    text = compartment.removeprefix("C_").lower()
    matching_locations = (location for location, pattern in _LOCATIONS.items() if re.fullmatch(pattern, text))
    return next(matching_locations, text.removesuffix("0"))


def normalise_compound_id(compound: str) -> str:
    """Return a key that is equal for ids that differ only in punctuation: `26dap-LL`, `26dap_LL`, `26dap__LL`."""
    return compound if compound.isalnum() else _PUNCTUATION.sub("_", compound).strip("_")


def strip_sbml_encoding(node: str) -> str:
    """Remove SBML's `M_` prefix and escapes from a node id."""
    return unescape_sbml_id(node.removeprefix("M_"))


def _parse_external_compounds(identifier: str) -> list[str]:
    """Return the compound ids that a medium entry may denote: as written, then without an external suffix."""
    text = strip_sbml_encoding(_EXCHANGE.sub("", identifier.strip()))
    compound, suffix = split_compartment(text.removesuffix("_"))  # cobra once wrote `EX_glc_e_`
    return [text, compound] if suffix and normalise_location(suffix) == EXTERNAL else [text]


def normalise_external_id(identifier: str) -> str:
    """Return a key that is equal for `glc__D`, `glc-D[e]` and `EX_glc__D_e`."""
    return normalise_compound_id(_parse_external_compounds(identifier)[-1])


def iter_cross_references(annotations: Annotations | None) -> Iterator[tuple[str, str]]:
    """Yield `(database, key)` for each annotation that identifies a compound."""
    for namespace, values in (annotations or {}).items():
        database = namespace.lower()
        if (prefix := _PREFIXES.get(database)) is not None:
            for value in values:
                if database.startswith("inchi"):
                    yield "inchikey", normalise_compound_id(value[:25])  # the last letter encodes only protonation
                else:
                    yield database, normalise_compound_id(prefix + value.removeprefix(prefix))


def _has_compartment_suffixes(suffixes: list[str | None], nodes: Nodes) -> bool:
    """Return whether the id suffixes are compartments, and not parts of names such as `smith_j`."""
    located_suffixes = [suffix for suffix, compartment in zip(suffixes, nodes.compartments, strict=True) if compartment]
    if located_suffixes:
        return 2 * sum(map(bool, located_suffixes)) >= len(located_suffixes)
    return 4 * sum(normalise_location(suffix) in (CYTOSOL, EXTERNAL) for suffix in suffixes if suffix) >= len(nodes)


class MetaboliteIndex:
    """Nodes indexed as compounds in compartments. Each list attribute has one item per node."""

    def __init__(self, nodes: Nodes, compartment_names: Mapping[str, str] | None = None) -> None:
        self.nodes = nodes
        self.compartment_names = compartment_names or {}
        parts = [split_compartment(strip_sbml_encoding(node)) for node in nodes.ids]
        if not _has_compartment_suffixes([suffix for _, suffix in parts], nodes):
            parts = [(strip_sbml_encoding(node), None) for node in nodes.ids]
        self.compounds = [compound for compound, _ in parts]
        self.suffixes = [suffix for _, suffix in parts]
        self.compartments = [
            declared or suffix for declared, suffix in zip(nodes.compartments, self.suffixes, strict=True)
        ]
        locations_by_id = {id: normalise_location(name) for id, name in self.compartment_names.items()}
        locations_by_id = {id: location for id, location in locations_by_id.items() if location in _LOCATIONS}
        self.locations = [
            normalise_location(suffix)
            if suffix
            else compartment and (locations_by_id.get(compartment) or normalise_location(compartment))
            for suffix, compartment in zip(self.suffixes, self.compartments, strict=True)
        ]

    @cached_property
    def keys(self) -> list[str]:
        return list(map(normalise_compound_id, self.compounds))

    @cached_property
    def uses_seed(self) -> bool:
        """Whether most ids are ModelSEED's."""
        return 2 * sum(map(bool, map(SEED_ID.fullmatch, self.compounds))) > len(self.compounds)

    @cached_property
    def external(self) -> str | None:
        """The id of the extracellular compartment."""
        return self.find_compartment(EXTERNAL)

    @cached_property
    def cytosol(self) -> str | None:
        """The id of the cytosol, or else of the largest intracellular compartment."""
        sizes = Counter(compartment for compartment in self.compartments if compartment != self.external)
        return self.find_compartment(CYTOSOL) or max(sizes, key=sizes.__getitem__, default=None)

    def find_compartment(self, location: str) -> str | None:
        counts = Counter(
            compartment
            for compartment, node_location in zip(self.compartments, self.locations, strict=True)
            if node_location == location
        )
        return max(counts, key=counts.__getitem__, default=None)

    @cached_property
    def protons(self) -> Bools:
        return self._mask_compound(_PROTON, "H")

    @cached_property
    def water(self) -> Bools:
        return self._mask_compound(_WATER, "H2O")

    @cached_property
    def enzymes(self) -> Bools:
        """Mask of the pseudo-metabolites with which GECKO and sMOMENT models limit fluxes."""
        rows = zip(self.compounds, self.nodes.formulas, strict=True)
        return np.array([not formula and id.startswith(_ENZYME_PREFIXES) for id, formula in rows], bool)

    def _mask_compound(self, ids: frozenset[str], formula: str) -> Bools:
        """Mask the nodes with `formula` or one of `ids`. An id counts only with a formula or a compartment."""
        rows = zip(self.compounds, self.locations, self.nodes.formulas, strict=True)
        return np.array(
            [
                node_formula == formula or bool((location or node_formula) and id in ids)
                for id, location, node_formula in rows
            ],
            bool,
        )

    def iter_cross_references(self, node: int) -> Iterator[tuple[str, str]]:
        return iter_cross_references(self.nodes.annotations[node] if self.nodes.annotations else None)

    def find_by_id(self, key: str, location: str | None) -> list[int]:
        return self._by_id.get((key, location), [])

    def find_by_cross_reference(self, key: str, location: str | None) -> list[int]:
        return self._by_cross_reference.get((key, location), [])

    def find_in_compartment(self, compartment: str | None, *ids: str) -> int | None:
        """Return the unique node in `compartment` with one of `ids` as its id or else cross-reference, or None."""
        location = self._location_by_compartment.get(compartment, compartment and normalise_location(compartment))
        for lookup in self.find_by_id, self.find_by_cross_reference:
            for id in ids:
                if matches := self._prefer_exact_matches(lookup(normalise_compound_id(id), location), id):
                    return matches[0] if len(matches) == 1 else None
        return None

    def find_external(self, identifier: str) -> list[int]:
        """Return the external nodes that match `identifier`: a compound id or name, or an exchange id."""
        for text in dict.fromkeys([identifier.strip(), _EXCHANGE.sub("", identifier.strip())]):
            node = self.nodes.index.get(text)
            if node is not None and self.locations[node] in (EXTERNAL, None):
                return [node]
        for lookup in self.find_by_id, self.find_by_cross_reference:
            for compound in _parse_external_compounds(identifier):
                if matches := lookup(normalise_compound_id(compound), EXTERNAL):
                    return self._prefer_exact_matches(matches, compound)
        return list(self._external_by_name.get(identifier.strip().casefold(), []))

    def _prefer_exact_matches(self, matches: list[int], compound: str) -> list[int]:
        return [node for node in matches if self.compounds[node] == compound] or list(matches)

    @cached_property
    def _location_by_compartment(self) -> dict[str | None, str | None]:
        pairs = Counter(zip(self.compartments, self.locations, strict=True))
        return dict(pair for pair, _ in reversed(pairs.most_common()))

    @cached_property
    def _by_id(self) -> dict[tuple[str, str | None], list[int]]:
        index = defaultdict(list)
        for node, key in enumerate(zip(self.keys, self.locations, strict=True)):
            index[key].append(node)
        return dict(index)

    @cached_property
    def _by_cross_reference(self) -> dict[tuple[str, str | None], list[int]]:
        """A compound's cross-references apply in every compartment, even if the file has them in only one."""
        by_compound = defaultdict[str, set[str]](set)
        for node, compound in enumerate(self.compounds):
            by_compound[compound].update(key for _, key in self.iter_cross_references(node))
        index = defaultdict(list)
        for node, compound in enumerate(self.compounds):
            for key in by_compound[compound]:
                index[key, self.locations[node]].append(node)
        return dict(index)

    @cached_property
    def _external_by_name(self) -> dict[str, list[int]]:
        index = defaultdict(list)
        for node, name in enumerate(self.nodes.names):
            if name and self.locations[node] == EXTERNAL:
                suffix_pattern = re.escape(self.suffixes[node] or EXTERNAL)
                index[re.sub(rf"[-_ ]{suffix_pattern}$| ?\[[\w ]+\]$", "", name).casefold()].append(node)
        return dict(index)

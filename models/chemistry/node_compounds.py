"""The compounds of a hypergraph's nodes, and the lookup of typed text among them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from models.chemistry.compound_table import normalise_id, normalise_name
from models.chemistry.fingerprints import get_compound_fingerprint
from models.chemistry.identifiers import MetaboliteIndex, iter_cross_references
from models.chemistry.molecules import Fingerprint, compute_fingerprint
from models.chemistry.resolver import (
    Compound,
    CompoundQuery,
    find_candidates,
    find_compounds,
    find_stereo_variants,
    resolve_compound,
    strip_name_suffixes,
)
from models.core.arrays import Ints
from models.core.nodes import Annotations
from models.core.threads import raise_if_cancelled

_STRUCTURE_NAMESPACES = frozenset(("smiles", "inchi", "inchi_key", "inchikey"))
_CURRENCY_METABOLITES = frozenset(
    ("atp", "adp", "amp", "nad", "nad+", "nadh", "nadp", "nadp+", "nadph", "coa", "h2o", "h+", "co2", "o2", "ppi")
)
_DATABASE_ID = re.compile(r"cpd\d{5}|C\d{5}|MNXM\d+|CHEBI:\d+")
_MIN_CURRENCY_COUNT = 3
_MIN_CHEMICAL_FRACTION = 0.25


def is_chemical(metabolites: MetaboliteIndex, *, directed: bool) -> bool:
    """Return whether the nodes are compounds. This does not open the compound table.

    They are if a quarter have a formula or a structure. A directed hypergraph also qualifies through compartments,
    database ids or several currency metabolites. A name such as `water` is never enough.
    """
    nodes = metabolites.nodes
    min_count = max(1, _MIN_CHEMICAL_FRACTION * len(nodes))
    annotations = nodes.annotations or [None] * len(nodes)
    described_count = sum(
        bool(formula or not _STRUCTURE_NAMESPACES.isdisjoint(annotation or ()))
        for formula, annotation in zip(nodes.formulas, annotations, strict=True)
    )
    if described_count >= min_count:
        return True
    if not directed:
        return False
    rows = zip(metabolites.compounds, metabolites.compartments, strict=True)
    if sum(bool(compartment or _DATABASE_ID.fullmatch(stem)) for stem, compartment in rows) >= min_count:
        return True
    return len(_CURRENCY_METABOLITES.intersection(map(str.lower, metabolites.compounds))) >= _MIN_CURRENCY_COUNT


class CompoundMatch(NamedTuple):
    """One meaning of typed text."""

    nodes: tuple[int, ...]  # the compound in each of its compartments; empty if the hypergraph lacks it
    compound: Compound | None  # None for a node that the table lacks


class NodeCompounds:
    """Resolves each node on first use. Create it only if `is_chemical`. Thread-safe."""

    def __init__(self, metabolites: MetaboliteIndex) -> None:
        self.metabolites = metabolites
        self._compounds: dict[int, Compound | None] = {}
        self._fingerprints: dict[int, Fingerprint | None] = {}

    @cached_property
    def names(self) -> list[str | None]:
        """Each node's name without a compartment suffix, as in `ATP_c0` or `ATP [cytosol]`."""
        rows = zip(self.metabolites.nodes.names, self.metabolites.suffixes, strict=True)
        return [name and _strip_compartment(name, suffix) for name, suffix in rows]

    @cached_property
    def _annotations(self) -> list[Annotations | None]:
        """A node without annotations uses those of its copy in another compartment."""
        stems = self.metabolites.compounds
        rows = list(zip(stems, self.metabolites.nodes.annotations or [None] * len(stems), strict=True))
        annotations_by_stem = {stem: annotations for stem, annotations in rows if annotations}
        return [annotations or annotations_by_stem.get(stem) for stem, annotations in rows]

    def get_compound(self, node: int) -> Compound | None:
        if node not in self._compounds:
            raise_if_cancelled()
            stem, formula = self.metabolites.compounds[node], self.metabolites.nodes.formulas[node]
            query = CompoundQuery(stem, self.names[node], formula, self._annotations[node])
            self._compounds[node] = resolve_compound(query)
        return self._compounds[node]

    def get_fingerprint(self, node: int) -> Fingerprint | None:
        """A node from reaction SMILES is not looked up in the table, which would double the time."""
        if node not in self._fingerprints:
            raise_if_cancelled()
            node_id = self.metabolites.nodes.ids[node]
            if node_id in (self._annotations[node] or {}).get("smiles", ()):
                self._fingerprints[node] = compute_fingerprint(node_id)
            else:
                self._fingerprints[node] = get_compound_fingerprint(self.get_compound(node))
        return self._fingerprints[node]

    @cached_property
    def compounds(self) -> list[Compound | None]:
        return list(map(self.get_compound, range(len(self.metabolites.nodes))))

    def find_nodes(self, compound: Compound) -> list[int]:
        """Return the nodes that are this compound, in any compartment."""
        return self._nodes_by_compound.get(compound.key, [])

    def find_matches(self, text: str) -> list[CompoundMatch]:
        """Look up an id, name, synonym, InChIKey or SMILES that has no compartment.

        The hypergraph's own ids, names and annotations win over the table's, and its compounds over others. Several
        results mean that `text` is ambiguous, and none that it is unknown.
        """
        text = text.strip()
        # `Co2+` and `Cl-` are names: without their punctuation they would be other compounds' ids.
        id_key = "" if text.endswith(("+", "-")) else normalise_id(text)
        own_keys = (
            ("id", id_key),
            ("name", text),
            ("folded_name", normalise_name(text)),
            ("folded_id", id_key.lower()),
            ("annotation", id_key.lower()),
        )
        for key in own_keys:
            if key[1] and (nodes := self._nodes_by_key.get(key)):
                return self._group_nodes(nodes)
        preferred = find_compounds(text)
        variants = [variant for compound in preferred for variant in find_stereo_variants(compound)]
        for compounds in preferred, find_candidates(text), variants:
            if nodes := [node for compound in compounds for node in self.find_nodes(compound)]:
                return self._group_nodes(nodes)
        return [CompoundMatch((), compound) for compound in preferred]

    def _group_nodes(self, nodes: Iterable[int]) -> list[CompoundMatch]:
        """Group nodes by id stem. Where ids have no common stem, as in yeast-GEM, copies share a name and formula."""
        groups = defaultdict[tuple[str | None, ...], list[int]](list)
        for node in sorted(set(nodes)):
            if self.metabolites.suffixes[node] or not self.names[node]:
                groups[self.metabolites.compounds[node],].append(node)
            else:
                groups[self.names[node], self.metabolites.nodes.formulas[node]].append(node)
        matches: dict[str | int, CompoundMatch] = {}
        for group in sorted(groups.values(), key=self._rank_duplicate):
            compound = self.compounds[group[0]]
            matches.setdefault(compound.key if compound else group[0], CompoundMatch(tuple(group), compound))
        return sorted(matches.values(), key=lambda match: match.nodes)

    def _rank_duplicate(self, group: list[int]) -> tuple[bool, int]:
        """Of duplicates such as `h2o` and `oh1`, prefer the major species, then the one in more compartments."""
        compound, charge = self.compounds[group[0]], self.metabolites.nodes.charges[group[0]]
        return compound is not None and charge is not None and charge != compound.charge, -len(group)

    @cached_property
    def _nodes_by_compound(self) -> dict[str, list[int]]:
        index = defaultdict(list)
        for node, compound in enumerate(self.compounds):
            if compound:
                index[compound.key].append(node)
        return dict(index)

    @cached_property
    def _nodes_by_key(self) -> dict[tuple[str, str], list[int]]:
        """A key of one node also finds the copies of its compound in other compartments."""
        annotations = self._annotations
        keys_by_stem = defaultdict[str, set[tuple[str, str]]](set)
        for node, (stem, name) in enumerate(zip(self.metabolites.compounds, self.names, strict=True)):
            keys = keys_by_stem[stem]
            keys.update((("id", normalise_id(stem)), ("folded_id", normalise_id(stem).lower())))
            for variant in {name, strip_name_suffixes(name)} if name else ():
                keys.update((("name", variant), ("folded_name", normalise_name(variant))))
            keys.update(("annotation", key.lower()) for _, key in iter_cross_references(annotations[node]))
        index = defaultdict(list)
        for node, stem in enumerate(self.metabolites.compounds):
            for key in keys_by_stem[stem]:
                index[key].append(node)
        return dict(index)


def get_energy_rows(compounds: Iterable[Compound | None]) -> Ints:
    """Return each compound's row in the compound table, or -1 if it has no energy."""
    return np.array([compound.row if compound and compound.has_energy else -1 for compound in compounds], np.int32)


def _strip_compartment(name: str, suffix: str | None) -> str:
    if name.endswith("]"):
        return re.sub(r"(?: \[[a-z ]+\d?\]|\[[a-z]{1,2}\d?\])$", "", name) or name
    if suffix and name.endswith((f"_{suffix}", f"-{suffix}", f" {suffix}")) and suffix[-1].isdigit():
        return name[: -len(suffix) - 1]  # only ModelSEED's `c0`: the `c` of `cytochrome c` is part of the name
    return name.removesuffix(f"_{suffix}")

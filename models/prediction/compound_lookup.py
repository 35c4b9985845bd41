"""Lookup of the compounds that a request names, with or without a compartment, among a chemical hypergraph's nodes."""

import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from models.chemistry.compound_table import PROTON_KEY, normalise_id
from models.chemistry.equations import Smiles
from models.chemistry.id_normalisation import split_compartment
from models.chemistry.identifiers import BIGG, CYTOSOL, SEED, normalise_location, strip_sbml_encoding
from models.chemistry.molecules import describe_molecule
from models.chemistry.node_compounds import CompoundMatch
from models.chemistry.resolver import (
    Compound,
    CompoundQuery,
    find_compounds,
    get_cross_references,
    resolve_compound,
    resolve_smiles,
)
from models.core.nodes import Annotations, Nodes
from models.learning.composition import has_formulas
from models.learning.dataset import Dataset
from models.pools.renaming import IdStyle

_LOCATED_NAME = re.compile(r"(.+?)(?:_([A-Za-z]{1,2}[0-9]?)| ?[\[(]([\w ]{1,30})[\])])")
_PLACEHOLDER = re.compile(r"[A-Za-z][0-9]?")  # `X` and `P1` are synonyms in the table, but rarely mean those
_MAX_CACHED_MEANINGS = 20_000


class NewNode(NamedTuple):
    """The attributes of a node that exists for one request only."""

    id: str
    name: str | None = None
    formula: str | None = None
    charge: float | None = None
    annotations: Annotations | None = None
    compartment: str | None = None
    declared_row: int | None = None  # in the request's `nodes`

    @classmethod
    def from_declaration(cls, declared: Nodes, row: int) -> NewNode:
        annotations = declared.annotations[row] if declared.annotations else None
        name, formula, charge = declared.names[row], declared.formulas[row], declared.charges[row]
        return cls(declared.ids[row], name, formula, charge, annotations, declared.compartments[row], row)


class MemberMeaning(NamedTuple):
    """What one identifier denotes, before its compartment is chosen. With no fields set, it is unknown."""

    nodes: Mapping[str | None, int] = {}  # the compound's existing nodes, by location
    template: NewNode | None = None  # describes the compound in any other location; its id has no compartment
    location: str | None = None  # the stated one
    choices: Sequence[str] = ()  # the ids that an ambiguous name may denote
    is_implicit: bool = False  # a proton, in a hypergraph that is written without protons


class CompoundLookup:
    """Create it only if `data.is_chemical`. Thread-safe."""

    def __init__(self, data: Dataset) -> None:
        assert data.compounds is not None
        self._data, self._compounds, self._metabolites = data, data.compounds, data.metabolites
        self._meanings: dict[tuple[type, str], MemberMeaning] = {}

    @cached_property
    def has_smiles_ids(self) -> bool:
        """Whether most nodes came from reaction SMILES. Their ids then distinguish protonation states."""
        nodes = self._data.nodes
        rows = zip(nodes.ids[: self._data.own_node_count], nodes.annotations or (), strict=False)
        smiles_count = sum(node in annotations.get("smiles", ()) for node, annotations in rows if annotations)
        return 2 * smiles_count > self._data.own_node_count

    def find_meaning(self, text: str) -> MemberMeaning:
        """Look up an id of any database, a name, an InChIKey or a SMILES, which may end in a compartment."""
        key = type(text), text
        if (meaning := self._meanings.get(key)) is None:
            if len(self._meanings) >= _MAX_CACHED_MEANINGS:
                self._meanings = {}
            meaning = self._find_molecule(text) if self.has_smiles_ids else self._find_metabolite(text)
            self._meanings[key] = meaning
        return meaning

    def describe_node(self, node: int) -> MemberMeaning:
        location = self._metabolites.locations[node]
        return MemberMeaning({location: node}, location=location)

    def describe_declaration(self, node: NewNode) -> MemberMeaning:
        """Complete a node of the request's `nodes`. If its stated structure is a stored compound's, it is an alias."""
        stem, suffix = split_compartment(node.id)
        suffix = suffix if suffix and normalise_location(suffix) in self._location_sizes else None
        compartment = node.compartment or suffix
        location = normalise_location(compartment) if compartment and self._style.has_locations else None
        query = CompoundQuery(stem if suffix else node.id, node.name, node.formula, node.annotations)
        if (compound := resolve_compound(query)) is None:
            return MemberMeaning({}, node, location)
        nodes = self._compounds.find_nodes(compound) if node.annotations and not self.has_smiles_ids else []
        if not node.formula and self._has_formulas:
            node = node._replace(formula=compound.formula, charge=compound.charge)
        node = node._replace(annotations=node.annotations or _annotate_compound(compound))
        return MemberMeaning(self._index_by_location(nodes), node, location)

    def choose_location(
        self, meanings: Sequence[MemberMeaning], located_nodes: Container[int | None] = ()
    ) -> str | None:
        """Return the location in which the hypergraph has most of the members, preferring the cytosol.

        `located_nodes` were typed with a compartment, so a member without one does not denote them.
        """
        own_counts, counts = Counter[str | None](), Counter[str | None]()
        for meaning in meanings:
            for location, node in meaning.nodes.items():
                if meaning.location == location or not (meaning.location or node in located_nodes):
                    own_counts[location] += node < self._data.own_node_count
                    counts[location] += 1
        return max(
            self._location_sizes,
            key=lambda location: (
                own_counts[location],
                location == CYTOSOL,
                counts[location],
                self._location_sizes[location],
            ),
        )

    def locate_template(self, template: NewNode, location: str | None) -> NewNode:
        """Return `template` in `location`, with an id in the hypergraph's format unless the request declared it."""
        if location is None:
            return template
        has_suffix = template.declared_row is None and self._style.has_suffixes
        return template._replace(
            id=self._style.format_id(template.id, location) if has_suffix else template.id,
            compartment=self._style.get_compartment(location),
        )

    @cached_property
    def _style(self) -> IdStyle:
        return IdStyle(self._metabolites)

    @cached_property
    def _has_formulas(self) -> bool:
        return has_formulas(self._data)

    @cached_property
    def _location_sizes(self) -> Counter[str | None]:
        """The node count of each location. The only key is None if the hypergraph has no compartments."""
        return Counter(filter(None, self._metabolites.locations)) or Counter([None])

    def _find_molecule(self, text: str) -> MemberMeaning:
        """Look `text` up among SMILES ids. It is read as SMILES first, so `CO` is methanol."""
        name, smiles = None, str(text)
        if not isinstance(text, Smiles):
            if (molecule := describe_molecule(text)) is None:
                structures = [compound.smiles for compound in find_compounds(text) if compound.smiles]
                if len(structures) != 1 or (molecule := describe_molecule(structures[0])) is None:
                    return MemberMeaning(choices=structures[1:] and structures)
                name = text
            smiles = molecule.smiles
        if (node := self._data.nodes.index.get(smiles)) is not None:
            return self.describe_node(node)
        molecule = describe_molecule(smiles) if self._has_formulas else None
        formula, charge = (molecule.formula, molecule.charge) if molecule else (None, None)
        return MemberMeaning({}, NewNode(smiles, name, formula, charge, {"smiles": [smiles]}))

    def _find_metabolite(self, text: str) -> MemberMeaning:
        location, matches = None, self._find_matches(text)
        if not isinstance(text, Smiles) and not any(match.nodes for match in matches):
            stem, stated_location = self._split_location(text)
            if stated_location and (stem_matches := self._find_matches(stem)):
                text, matches = stem, stem_matches
                location = stated_location if self._style.has_locations else None
        own_node_count = self._data.own_node_count
        matches = [match for match in matches if match.nodes and match.nodes[0] < own_node_count] or matches
        meanings = [self._describe_match(match, text)._replace(location=location) for match in matches]
        if len(meanings) == 1:
            return meanings[0]
        return MemberMeaning(choices=list(filter(None, map(self._format_choice, meanings))))

    def _find_matches(self, text: str) -> list[CompoundMatch]:
        if not isinstance(text, Smiles):
            matches = self._compounds.find_matches(text)
            if _PLACEHOLDER.fullmatch(text):
                return [match for match in matches if self._is_literal_match(match, text)]
            return matches
        if (compound := resolve_smiles(text)) is None:
            return []
        matches = self._compounds.find_matches(compound.inchi_key) if compound.inchi_key else []
        return matches or [CompoundMatch(tuple(self._compounds.find_nodes(compound)), compound)]

    def _is_literal_match(self, match: CompoundMatch, text: str) -> bool:
        """Return whether `text` is the match's formula, or the id or name of one of its nodes."""
        labels = [match.compound.formula if match.compound else None]
        for node in match.nodes:
            labels += [self._metabolites.compounds[node], self._compounds.names[node]]
        return any(label and label.casefold() == text.casefold() for label in labels)

    def _split_location(self, text: str) -> tuple[str, str | None]:
        """Split `ATP_c`, `M_atp_c`, `ATP[c]` or `ATP (cytosol)`, if the hypergraph has that location."""
        match = _LOCATED_NAME.fullmatch(strip_sbml_encoding(text)) if len(text) < 5000 else None
        location = match and normalise_location(match[2] or match[3])
        return (match[1], location) if match and location in (CYTOSOL, *self._location_sizes) else (text, None)

    def _describe_match(self, match: CompoundMatch, text: str) -> MemberMeaning:
        compound, nodes = match.compound, self._data.nodes
        annotations = _annotate_compound(compound) if compound else None
        if match.nodes:
            node = match.nodes[0]
            stem, name = self._metabolites.compounds[node], self._compounds.names[node]
            stem = stem if self._metabolites.suffixes[node] or not name else name
            template = NewNode(stem, name, nodes.formulas[node], nodes.charges[node], annotations)
            return MemberMeaning(self._index_by_location(match.nodes), template)
        assert compound is not None
        if compound.key == PROTON_KEY:
            return MemberMeaning(is_implicit=True)
        if not compound.smiles and not compound.formula:
            return MemberMeaning()
        formula, charge = (compound.formula, compound.charge) if self._has_formulas else (None, None)
        return MemberMeaning({}, NewNode(self._choose_id(compound, text), compound.name, formula, charge, annotations))

    def _choose_id(self, compound: Compound, text: str) -> str:
        """Return the compound's id in the hypergraph's database, preferring the typed one, or else `text`."""
        ids = get_cross_references(compound).get(SEED if self._metabolites.uses_seed else BIGG, [])
        if normalise_id(text) in map(normalise_id, ids):
            return str(text)
        return next((id for id in ids if id not in self._stems), str(text))

    @cached_property
    def _stems(self) -> frozenset[str]:
        return frozenset(self._metabolites.compounds)

    def _index_by_location(self, nodes: Sequence[int]) -> dict[str | None, int]:
        return {self._metabolites.locations[node]: node for node in reversed(nodes)}

    def _format_choice(self, meaning: MemberMeaning) -> str:
        location = meaning.location or self.choose_location([meaning])
        if location in meaning.nodes:
            return self._data.nodes.ids[meaning.nodes[location]]
        return self.locate_template(meaning.template, location).id if meaning.template else ""


def _annotate_compound(compound: Compound) -> Annotations:
    """Return annotations from which the resolver finds `compound` again."""
    if compound.row < 0:
        return {"smiles": [compound.smiles]} if compound.smiles else {}
    return {"inchi_key": [compound.inchi_key]} if compound.inchi_key else get_cross_references(compound)

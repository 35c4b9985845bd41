"""A single-pass SBML parser that keeps only what the reader and the writer need.

It uses expat rather than libSBML: expat is several times faster, accepts the slightly invalid files that tools write,
and reports the byte offsets at which the writer inserts elements without changing the rest of the document.
"""

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from app.formats.messages import quote_value
from models.core.errors import InvalidInputError

ElementAttributes = dict[str, str]
_NOTE_LINE = re.compile(r"^[ \t]*([A-Za-z][\w ()]{1,40}?)[ \t]*:[ \t]*(\S.*)", re.MULTILINE)
_SKIPPED_ELEMENTS = ("annotation", "notes", "math")
_ASSIGNMENT_ELEMENTS = ("initialAssignment", "assignmentRule")
_MAX_DEPTH = 1000


class ElementSpan(NamedTuple):
    """An element's qualified name, and the byte offsets of its start tag and its end tag."""

    tag: str
    start: int
    end: int


@dataclass(slots=True)
class AnnotatedElement:
    """An element that may have notes and cross-references."""

    attributes: ElementAttributes
    notes: dict[str, str] = field(default_factory=dict)  # its `KEY: value` lines, with upper-case keys
    resource_urls: list[str] = field(default_factory=list)


@dataclass(slots=True)
class SbmlReaction(AnnotatedElement):
    reactants: list[ElementAttributes] = field(default_factory=list)
    products: list[ElementAttributes] = field(default_factory=list)
    parameters: dict[str, ElementAttributes] = field(default_factory=dict)  # of its kinetic law
    genes: Element | None = None  # its geneProductAssociation
    computed_stoichiometry: bool = False
    start: int = 0  # byte offset of its start tag


class SbmlDocument:
    """A parsed SBML document. Attribute names are stored without a prefix, so `fbc:charge` is `charge`."""

    def __init__(self, content: bytes) -> None:
        self.root: ElementAttributes = {}  # as written, with the namespaces
        self.model: ElementAttributes = {}
        self.compartments: list[ElementAttributes] = []
        self.species: list[AnnotatedElement] = []
        self.genes: list[AnnotatedElement] = []
        self.subsystems: dict[str, str] = {}  # group name, by the id or metaid of each member
        self.maximise = True
        self.parameters: dict[str, ElementAttributes] = {}
        self.reactions: list[SbmlReaction] = []
        self.flux_bounds: list[ElementAttributes] = []  # of fbc version 1
        self.objectives: dict[str, ElementAttributes] = {}  # the active objective's terms, by reaction
        self.unsupported_constraints: list[str] = []  # of fbc version 3
        self.assignments: dict[str, Element] = {}  # the math of each initial assignment or rule, by symbol
        self.annotation: Element | None = None  # the model's annotation, where fbc version 1 stores gene rules
        self.ids: set[str] = set()  # includes metaids
        self.spans: dict[str, ElementSpan] = {}  # of the model and its lists
        self._element_stack: list[tuple[str, int]] = []
        self._active_objective: str | None = None
        self._in_active_objective = True
        self._skip_depth = 0
        self._note_chunks: list[str] = []
        self._resource_urls: list[str] = []
        self._notes_owner: AnnotatedElement | None = None
        self._group = ""
        self._symbol = ""
        self._parser = expat.ParserCreate()
        self._parser.buffer_text = True
        self._parser.StartDoctypeDeclHandler = _reject_doctype
        self._install_default_handlers()
        try:
            self._parser.Parse(content, True)
        except expat.ExpatError as error:
            raise InvalidInputError(_format_parse_error(error, content)) from None
        except (LookupError, ValueError) as error:
            raise InvalidInputError(f"The XML's declared encoding can't be read ({error}). Set `encoding`.") from None
        finally:
            del self._parser  # breaks the reference cycle with this object
        if "model" not in self.spans:
            raise InvalidInputError("The SBML document contains no <model>.")

    @property
    def level(self) -> str:
        return self.root.get("level", "3")

    def _install_default_handlers(self) -> None:
        self._parser.StartElementHandler = self._handle_start_tag
        self._parser.EndElementHandler = self._handle_end_tag

    def _handle_start_tag(self, tag: str, raw_attributes: ElementAttributes) -> None:
        name = get_local_name(tag)
        if not self._element_stack:
            if name != "sbml":
                raise InvalidInputError(f"The file is XML but not SBML: its root element is {quote_value(tag)}.")
            self.root = raw_attributes
            self._element_stack.append((name, 0))
            return
        parent = self._element_stack[-1][0]
        if name == "geneProductAssociation" and self.reactions:
            self.reactions[-1].genes = self._capture_subtree(tag, raw_attributes)
            return
        if name == "math" and parent in _ASSIGNMENT_ELEMENTS:
            self.assignments[self._symbol] = self._capture_subtree(tag, raw_attributes)
            return
        if name == "annotation" and parent == "model":
            self.annotation = self._capture_subtree(tag, raw_attributes)
            return
        if name in _SKIPPED_ELEMENTS or (parent == "sbml" and name != "model"):
            self._skip_subtree(name == "notes", parent)
            return
        if len(self._element_stack) > _MAX_DEPTH:
            raise InvalidInputError(
                f"The XML is nested more than {_MAX_DEPTH} deep, at line {self._parser.CurrentLineNumber}."
            )
        self._element_stack.append((name, self._parser.CurrentByteIndex))
        attributes = {key.rpartition(":")[2]: value for key, value in raw_attributes.items()}
        if "id" in attributes:
            self.ids.add(attributes["id"])
        if "metaid" in attributes:
            self.ids.add(attributes["metaid"])
        self._store_element(name, parent, attributes)

    def _store_element(self, name: str, parent: str, attributes: ElementAttributes) -> None:
        within_reaction = (
            len(self._element_stack) > 4 and self._element_stack[3][0] == "reaction" and bool(self.reactions)
        )
        if within_reaction:
            reaction = self.reactions[-1]
            if parent in ("listOfReactants", "listOfProducts"):
                attributes["species"] = self._require_attribute(attributes, name, "species", "specie")
                (reaction.reactants if parent == "listOfReactants" else reaction.products).append(attributes)
            elif name in ("parameter", "localParameter"):
                reaction.parameters[attributes.get("id") or attributes.get("name", "")] = attributes
            elif name == "stoichiometryMath":
                reaction.computed_stoichiometry = True
        elif parent == "listOfSpecies":
            attributes["id"] = self._require_attribute(attributes, name, "id", "name")  # level 1 has only names
            self.species.append(AnnotatedElement(attributes))
        elif name == "reaction":
            self.reactions.append(SbmlReaction(attributes, start=self._parser.CurrentByteIndex))
        elif name == "geneProduct":
            self.genes.append(AnnotatedElement(attributes))
        elif name == "group":
            self._group = attributes.get("name") or attributes.get("id", "")
        elif name == "member":
            self.subsystems[attributes.get("idRef") or attributes.get("metaIdRef", "")] = self._group
        elif name == "compartment":
            self.compartments.append(attributes)
        elif name == "parameter":
            self.parameters[attributes.get("id", "")] = attributes
        elif name in _ASSIGNMENT_ELEMENTS:
            self._symbol = attributes.get("symbol") or attributes.get("variable", "")
        elif name == "fluxBound":
            self.flux_bounds.append(attributes)
        elif name == "listOfObjectives":
            self._active_objective = attributes.get("activeObjective")
        elif name == "objective":
            self._in_active_objective = self._active_objective in (None, attributes.get("id"))
            if self._in_active_objective:
                self.maximise = not attributes.get("type", "").startswith("min")
        elif name == "fluxObjective" and self._in_active_objective:
            if attributes.get("variableType") == "quadratic" or "reaction2" in attributes:
                self.unsupported_constraints.append(f"the quadratic objective term of {attributes.get('reaction')}")
            else:
                self.objectives[attributes.get("reaction", "")] = attributes
        elif name == "userDefinedConstraint":
            self.unsupported_constraints.append(f"the user-defined constraint {attributes.get('id', '')}".strip())
        elif name == "model":
            self.model = attributes

    def _require_attribute(self, attributes: ElementAttributes, element: str, name: str, legacy_name: str) -> str:
        if value := attributes.get(name) or attributes.get(legacy_name):
            return value
        raise InvalidInputError(f"Line {self._parser.CurrentLineNumber}: a <{element}> has no `{name}`.")

    def _handle_end_tag(self, tag: str) -> None:
        name, start = self._element_stack.pop()
        if 1 <= len(self._element_stack) <= 2:
            self.spans[name] = ElementSpan(tag, start, self._parser.CurrentByteIndex)

    def _capture_subtree(self, tag: str, attributes: ElementAttributes) -> Element:
        """Return the element that starts at the current position. It is populated as parsing continues."""
        tree = TreeBuilder()
        root = tree.start(tag, attributes)

        def handle_end_tag(tag: str) -> None:
            if tree.end(tag) is root:
                self._parser.CharacterDataHandler = None
                self._install_default_handlers()

        self._parser.StartElementHandler = tree.start
        self._parser.EndElementHandler = handle_end_tag
        self._parser.CharacterDataHandler = tree.data
        return root

    def _skip_subtree(self, is_notes: bool, parent: str) -> None:
        """Switch to minimal handlers until the current element ends. Annotations are 90% of a published model."""
        self._skip_depth = 1
        self._parser.StartElementHandler = self._handle_skipped_start_tag
        self._parser.EndElementHandler = self._handle_skipped_end_tag
        owners = self.species if parent == "species" else self.reactions if parent == "reaction" else self.genes
        owner = owners[-1] if owners and parent in ("species", "reaction", "geneProduct") else None
        self._resource_urls = owner.resource_urls if owner and not is_notes else []
        self._notes_owner = owner if is_notes else None
        if self._notes_owner is not None:
            self._parser.CharacterDataHandler = self._note_chunks.append

    def _handle_skipped_start_tag(self, tag: str, attributes: ElementAttributes) -> None:
        self._skip_depth += 1
        if "rdf:resource" in attributes:
            self._resource_urls.append(attributes["rdf:resource"])

    def _handle_skipped_end_tag(self, tag: str) -> None:
        self._skip_depth -= 1
        if self._skip_depth:
            return
        if self._notes_owner is not None:
            lines = _NOTE_LINE.findall("\n".join(self._note_chunks).replace("\xa0", " "))
            self._notes_owner.notes |= {key.upper().replace("_", " "): value.strip() for key, value in lines}
            self._note_chunks.clear()
            self._parser.CharacterDataHandler = None
        self._install_default_handlers()


def get_local_name(name: str) -> str:
    return name.rpartition(":")[2]


def get_float_attribute(attributes: ElementAttributes | None, name: str) -> float | None:
    """Return the attribute `name` as a float, or None if it is absent or not a number."""
    try:
        number = float((attributes or {}).get(name, "nan"))
    except ValueError:
        return None
    return None if math.isnan(number) else number


def _reject_doctype(*declaration: object) -> NoReturn:
    raise InvalidInputError(
        "The XML has a DOCTYPE, which SBML does not need and which allows unbounded entity expansion. Remove it."
    )


def _format_parse_error(error: expat.ExpatError, content: bytes) -> str:
    cause = f"{expat.ErrorString(error.code)} at line {error.lineno}, column {error.offset + 1}"
    if not re.search(rb"</(\w+:)?sbml\s*>", content[-1000:]):
        return f"The SBML is malformed or truncated ({cause}): it does not end in </sbml>."
    if not content.isascii():
        return f"The SBML is malformed: {cause}. If the file is not UTF-8, set `encoding`."
    return f"The SBML is malformed: {cause}."

"""Reads SBML: levels 1 to 3, with bounds from fbc version 1 or 2 or from kinetic laws."""

import math
import operator
import re
from collections import defaultdict
from collections.abc import Callable
from xml.etree.ElementTree import Element

from app.formats.building.builder import HypergraphBuilder
from app.formats.building.flux_model import ReactionAttributes
from app.formats.messages import quote_value, quote_values
from app.formats.notation.annotations import parse_annotation_notes, parse_annotation_urls
from app.formats.notation.identifiers import normalise_compartment, normalise_sbml_ids
from app.formats.sbml.document import (
    AnnotatedElement,
    ElementAttributes,
    SbmlDocument,
    SbmlReaction,
    get_float_attribute,
    get_local_name,
)
from models.chemistry.id_normalisation import unescape_sbml_id
from models.core.errors import InvalidInputError
from models.core.hyperedges import Reaction
from models.core.nodes import Annotations

_FUNCTIONS: dict[str, Callable[..., float]] = {
    "plus": lambda *terms: math.fsum(terms),
    "times": lambda *factors: math.prod(factors),
    "minus": lambda first, second=None: -first if second is None else first - second,
    "divide": operator.truediv,
    "power": math.pow,
    "abs": abs,
}


class SymbolEvaluator:
    """Evaluates arithmetic on numbers and constants. Any other expression raises an error instead of being ignored."""

    def __init__(self, document: SbmlDocument) -> None:
        self._assignments = document.assignments
        self._values = {id: get_float_attribute(attributes, "value") for id, attributes in document.parameters.items()}
        self._values |= {
            attributes.get("id", ""): get_float_attribute(attributes, "size") for attributes in document.compartments
        }
        self._computed: dict[str, float] = {}

    def is_assigned(self, symbol: str | None) -> bool:
        return symbol in self._assignments

    def get_value(self, symbol: str, role: str) -> float:
        """Return the value of `symbol`. `role`, such as "the upper bound of reaction 'PFK'", describes it in errors."""
        if symbol not in self._assignments and self._values.get(symbol) is None:
            raise InvalidInputError(
                f"The parameter {quote_value(symbol)}, which is {role}, is undefined or has no numeric value."
            )
        try:
            return self._evaluate_symbol(symbol)
        except ArithmeticError, LookupError, RecursionError, TypeError, ValueError:
            raise InvalidInputError(
                f"An initialAssignment or rule sets {quote_value(symbol)}, which is {role}, with an unsupported "
                f"expression. Only arithmetic on constant parameters is supported. Replace it with a constant value."
            ) from None

    def _evaluate_symbol(self, symbol: str) -> float:
        if symbol in self._assignments and symbol not in self._computed:
            self._computed[symbol] = self._evaluate_element(self._assignments[symbol][0])
        value = self._computed.get(symbol, self._values.get(symbol))
        if value is None or math.isnan(value):
            raise LookupError(symbol)
        return value

    def _evaluate_element(self, element: Element) -> float:
        name = get_local_name(element.tag)
        if name == "apply":
            function, *arguments = element
            return _FUNCTIONS[get_local_name(function.tag)](*map(self._evaluate_element, arguments))
        if name == "ci":
            return self._evaluate_symbol((element.text or "").strip())
        if name == "cn":
            parts = [float(part) for part in element.itertext() if part.strip()]
            if element.get("type") == "e-notation":
                return parts[0] * math.pow(10, parts[1])
            return parts[0] / parts[1] if element.get("type") == "rational" else parts[0]
        return {"infinity": math.inf}[name]


_VALID_ID = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_TRUE_VALUES = ("true", "1")


def read_sbml(content: bytes, builder: HypergraphBuilder, gzipped: bytes | None = None) -> None:
    """Read `content` into `builder`. `gzipped`, if given, is the same content compressed, and is stored as is."""
    document = SbmlDocument(content)
    if document.level != "1":  # level 1 cannot represent additions, so it is exported as a new document
        builder.source.store_document("sbml", content, gzipped)
    else:
        builder.source.discarded_format = "sbml"
    builder.name = unescape_sbml_id(document.model.get("id", "")) or document.model.get("name")
    raw_species_ids = get_species_ids(document)
    nodes = dict(zip(raw_species_ids, normalise_sbml_ids(raw_species_ids, "M_"), strict=True))
    declared = _declare_species(document, nodes, builder)
    reaction_ids = [
        sbml_reaction.attributes.get("id") or sbml_reaction.attributes.get("name", "")
        for sbml_reaction in document.reactions
    ]
    builder.findings.add_note(
        "invalid_ids", *(id for id in raw_species_ids + reaction_ids if id and not _VALID_ID.fullmatch(id))
    )
    _read_model_attributes(document, builder)
    symbols = SymbolEvaluator(document)
    rows = zip(
        document.reactions,
        _read_reaction_attributes(document, symbols),
        normalise_sbml_ids(reaction_ids, "R_"),
        strict=True,
    )
    for reaction, attributes, id in rows:
        for reference in reaction.reactants + reaction.products:
            if (species := reference["species"]) not in declared:
                builder.findings.add_note("undeclared_nodes", f"{nodes[species]} in {id}")
                builder.nodes.declare_node(nodes[species], aliases=[species])
        if reaction.computed_stoichiometry:
            builder.findings.add_note("assumed_coefficients", id)
        name = reaction.attributes.get("name", "").strip()
        row = builder.add_reaction(_read_reaction(reaction, id, nodes, symbols), attributes, id, name)
        if (score := _to_finite_or_none(get_float_attribute(reaction.notes, "HYPERFILL SCORE"))) is not None:
            builder.source.scores[row] = score


def get_species_ids(document: SbmlDocument) -> list[str]:
    """Return the raw species ids in node order: declared species first, then undeclared ones."""
    referenced_ids = (
        reference["species"] for reaction in document.reactions for reference in reaction.reactants + reaction.products
    )
    return list(dict.fromkeys([*(species.attributes["id"] for species in document.species), *referenced_ids]))


def normalise_gene_id(sbml_id: str) -> str:
    """Remove the prefix and decode the escapes of `sbml_id`, as cobra does."""
    return unescape_sbml_id(sbml_id.removeprefix("G_").replace("__SBML_DOT__", ".")) or sbml_id


def _read_reaction_attributes(document: SbmlDocument, symbols: SymbolEvaluator) -> list[ReactionAttributes]:
    """Return the attributes of each reaction, in its written direction."""
    fbc1_bounds: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for bound in document.flux_bounds:
        reaction_id = bound.get("reaction", "")
        role = f"a bound of reaction {quote_value(reaction_id)}"
        value = (
            symbols.get_value(bound["id"], role)
            if symbols.is_assigned(bound.get("id"))
            else _require_value(bound, role)
        )
        for side, opposite_operation in ("lower", "less"), ("upper", "greater"):
            if not bound.get("operation", "").startswith(opposite_operation):
                fbc1_bounds[reaction_id][side] = value
    reaction_ids = {reaction.attributes.get("id") for reaction in document.reactions}
    if undefined_ids := [id for id in (*fbc1_bounds, *document.objectives) if id not in reaction_ids]:
        raise InvalidInputError(
            f"A flux bound or the objective refers to undefined reactions: {quote_values(undefined_ids)}."
        )
    annotation_elements = () if document.annotation is None else document.annotation.iter()
    fbc1_rules = {
        _get_attribute(element, "reaction"): element
        for element in annotation_elements
        if get_local_name(element.tag) == "geneAssociation"
    }

    def get_bound(reaction: SbmlReaction, id: str, side: str) -> float:
        role = f"the {side} bound of reaction {quote_value(id)}"
        if parameter := reaction.attributes.get(f"{side}FluxBound"):
            return symbols.get_value(parameter, role)
        if side in fbc1_bounds.get(id, ()):
            return fbc1_bounds[id][side]
        local_parameter = reaction.parameters.get(f"{side.upper()}_BOUND")
        return math.nan if local_parameter is None else _require_value(local_parameter, role)

    def get_objective_coefficient(reaction: SbmlReaction, id: str) -> float | None:
        term = document.objectives.get(id)
        if term is None:
            return get_float_attribute(reaction.parameters.get("OBJECTIVE_COEFFICIENT"), "value")
        if symbols.is_assigned(term.get("id")):
            return symbols.get_value(term["id"], f"the objective coefficient of reaction {quote_value(id)}")
        return get_float_attribute(term, "coefficient")

    def read_attributes(reaction: SbmlReaction) -> ReactionAttributes:
        id = reaction.attributes.get("id", "")
        group = document.subsystems.get(id) or document.subsystems.get(reaction.attributes.get("metaid", id))
        return ReactionAttributes(
            get_bound(reaction, id, "lower"),
            get_bound(reaction, id, "upper"),
            _to_finite_or_none(get_objective_coefficient(reaction, id)) or 0.0,
            _read_gene_rule(reaction, fbc1_rules.get(id) if reaction.genes is None else reaction.genes),
            group or reaction.notes.get("SUBSYSTEM"),
            _read_annotations(reaction),
        )

    return [read_attributes(reaction) for reaction in document.reactions]


def _require_value(attributes: ElementAttributes, role: str) -> float:
    if (value := get_float_attribute(attributes, "value")) is None:
        raise InvalidInputError(f"The value of {role} must be a number, but is {quote_value(attributes.get('value'))}.")
    return value


def _read_gene_rule(reaction: SbmlReaction, association: Element | None) -> str | None:
    if association is None:
        notes_rule = reaction.notes.get("GENE ASSOCIATION")
        return notes_rule and re.sub(r"[^\s()]+", lambda match: normalise_gene_id(match[0]), notes_rule)
    try:
        rule = _format_association(association)
    except RecursionError:
        id = reaction.attributes.get("id")
        raise InvalidInputError(f"The gene rule of reaction {quote_value(id)} is nested too deeply.") from None
    return rule[1:-1] if rule.startswith("(") else rule


def _format_association(element: Element) -> str:
    name = get_local_name(element.tag)
    if name in ("geneProductRef", "gene"):
        return normalise_gene_id(_get_attribute(element, "reference" if name == "gene" else "geneProduct"))
    terms = list(filter(None, map(_format_association, element)))
    return f"({f' {name} '.join(terms)})" if len(terms) > 1 else "".join(terms)


def _get_attribute(element: Element, name: str) -> str:
    return next((value for key, value in element.items() if get_local_name(key) == name), "")


def _read_annotations(element: AnnotatedElement) -> Annotations:
    annotations = (
        parse_annotation_urls(element.resource_urls) if element.resource_urls else parse_annotation_notes(element.notes)
    )
    if term := element.attributes.get("sboTerm"):
        annotations["sbo"] = [term]
    return annotations


def _read_model_attributes(document: SbmlDocument, builder: HypergraphBuilder) -> None:
    model = builder.flux_model
    model.maximise, model.unsupported_constraints = document.maximise, document.unsupported_constraints
    for compartment in document.compartments:
        if compartment.get("id") and compartment.get("name"):
            model.compartment_names[normalise_compartment(compartment["id"])] = compartment["name"]
    for gene in document.genes:
        model.set_gene_attributes(
            normalise_gene_id(gene.attributes.get("id", "")), gene.attributes.get("name"), _read_annotations(gene)
        )


def _declare_species(document: SbmlDocument, nodes: dict[str, str], builder: HypergraphBuilder) -> set[str]:
    declared = set()
    for element in document.species:
        species, id = element.attributes, element.attributes["id"]
        if id in declared:
            builder.findings.add_note("repeated_nodes", nodes[id])
        declared.add(id)
        builder.nodes.declare_node(
            nodes[id],
            species.get("name"),
            _read_formula(element),
            _to_finite_or_none(
                get_float_attribute(species, "charge")
                if "charge" in species
                else get_float_attribute(element.notes, "CHARGE")
            ),
            species.get("compartment"),
            aliases=[id, id.removeprefix("M_")] if nodes[id] != id else [],
            boundary=species.get("boundaryCondition") in _TRUE_VALUES,
            annotations=_read_annotations(element),
        )
    return declared


def _read_formula(species: AnnotatedElement) -> str:
    """Return the formula attribute, or the formula in the notes if the attribute is absent or only has `R` for `*`."""
    notes_formula, attribute_formula = (
        species.notes.get("FORMULA", "").partition(" ")[0],
        species.attributes.get("chemicalFormula"),
    )
    return (
        attribute_formula
        if attribute_formula and attribute_formula != notes_formula.replace("*", "R")
        else notes_formula
    )


def _read_reaction(reaction: SbmlReaction, id: str, nodes: dict[str, str], symbols: SymbolEvaluator) -> Reaction:
    tail: dict[str, float] = {}
    head: dict[str, float] = {}
    for references, same_side, opposite_side in (reaction.reactants, tail, head), (reaction.products, head, tail):
        for reference in references:
            if coefficient := _read_stoichiometry(reference, id, symbols):
                side, node = same_side if coefficient > 0 else opposite_side, nodes[reference["species"]]
                side[node] = side.get(node, 0) + abs(coefficient)
    return Reaction(tail, head, reaction.attributes.get("reversible", "true") in _TRUE_VALUES)


def _read_stoichiometry(reference: ElementAttributes, reaction: str, symbols: SymbolEvaluator) -> float:
    if symbols.is_assigned(reference.get("id")):
        return symbols.get_value(reference["id"], f"a coefficient in reaction {quote_value(reaction)}")
    coefficient = (
        _to_finite_or_none(get_float_attribute(reference, "stoichiometry")) if "stoichiometry" in reference else 1.0
    )
    if coefficient is None:
        raise InvalidInputError(
            f"Reaction {quote_value(reaction)}: the stoichiometry of {quote_value(reference['species'])} must be a "
            f"finite "
            f"number, but is {quote_value(reference['stoichiometry'])}."
        )
    return coefficient / (get_float_attribute(reference, "denominator") or 1)


def _to_finite_or_none(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None

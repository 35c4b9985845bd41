"""Writes SBML by adding the missing parts of a hypergraph to the uploaded or an empty document."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from xml.sax.saxutils import escape, quoteattr

from app.formats.building.flux_model import ReactionAttributes
from app.formats.decoding.json_values import simplify_number
from app.formats.notation.annotations import format_annotation_urls, get_sbo_term
from app.formats.notation.gene_rules import GeneRuleNode, parse_gene_rule
from app.formats.notation.identifiers import escape_sbml_id, normalise_compartment, reserve_unique_id
from app.formats.sbml.document import ElementSpan, SbmlDocument, get_float_attribute
from app.formats.sbml.reader import get_species_ids, normalise_gene_id
from app.formats.source import UploadSource
from app.formats.writing.reactions import (
    ExportReaction,
    compute_node_scores,
    iter_export_reactions,
    require_reactions,
    resolve_compartments,
)
from models.chemistry.id_normalisation import generate_id_variants, split_compartment, unescape_sbml_id
from models.core.hypergraph import Hypergraph
from models.core.nodes import Annotations

XmlAttributes = dict[str, str | float | bool | None]
_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_QUALIFIERS = "http://biomodels.net/biology-qualifiers/"
_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # XML cannot represent these
_LIST_ORDER = (
    "listOfCompartments",
    "listOfSpecies",
    "listOfParameters",
    "listOfInitialAssignments",
    "listOfRules",
    "listOfConstraints",
    "listOfReactions",
    "listOfEvents",
    "listOfFluxBounds",
    "listOfObjectives",
    "listOfGeneProducts",
    "listOfGroups",
)


def format_element(
    tag: str, attributes: Mapping[str, str | float | bool | None] | None = None, children: Iterable[str] = ()
) -> str:
    """Serialise an XML element. Attributes whose value is None are omitted."""
    start_tag = tag + "".join(
        f" {key}={quoteattr(_format_value(value))}" for key, value in (attributes or {}).items() if value is not None
    )
    body = "\n".join(filter(None, children))
    return f"<{start_tag}>\n{_indent_text(body, 2)}\n</{tag}>" if body else f"<{start_tag}/>"


def format_notes_body(notes: Mapping[str, str | float | None]) -> str:
    """Serialise `notes` as XHTML `KEY: value` paragraphs, the convention of flux modelling tools."""
    lines = [f"<p>{key}: {escape(_format_value(value))}</p>" for key, value in notes.items() if value is not None]
    return format_element("body", {"xmlns": "http://www.w3.org/1999/xhtml"}, lines) if lines else ""


def format_rdf_annotation(metaid: str, urls: list[str]) -> str:
    """Serialise an RDF annotation that relates the element `metaid` to `urls` with the `bqbiol:is` qualifier."""
    bag = format_element("rdf:Bag", None, [format_element("rdf:li", {"rdf:resource": url}) for url in urls])
    description = format_element(
        "rdf:Description", {"rdf:about": f"#{metaid}"}, [format_element("bqbiol:is", None, [bag])]
    )
    return format_element("rdf:RDF", {"xmlns:rdf": _RDF, "xmlns:bqbiol": _QUALIFIERS}, [description])


def insert_elements(
    content: bytes, document: SbmlDocument, additions: Mapping[str, list[str]], attributes: Mapping[str, XmlAttributes]
) -> bytes:
    """Append `additions` to the model's lists, keyed by qualified tag. A missing list is created with
    its `attributes`.
    """
    edits: list[tuple[int, int, str]] = []
    trailing_lists = []
    for tag, elements in sorted(additions.items(), key=lambda item: _get_list_rank(item[0])):
        if not elements:
            continue
        if span := document.spans.get(tag.rpartition(":")[2]):
            edits.append(_make_append_edit(content, span, elements, 4))
            continue
        new_list = format_element(tag, attributes.get(tag), elements)
        later_offsets = [
            document.spans[other].start for other in _LIST_ORDER[_get_list_rank(tag) + 1 :] if other in document.spans
        ]
        if later_offsets:
            edits.append((min(later_offsets), min(later_offsets), f"{_indent_text(new_list, 4).lstrip()}\n    "))
        else:
            trailing_lists.append(new_list)
    if trailing_lists:
        edits.append(_make_append_edit(content, document.spans["model"], trailing_lists, 2))
    chunks, position = [], 0
    for start, stop, text in sorted(edits, key=lambda edit: edit[0]):
        chunks += [content[position:start], text.encode("ascii", "xmlcharrefreplace")]  # valid in any declared encoding
        position = stop
    return b"".join([*chunks, content[position:]])


def _get_list_rank(tag: str) -> int:
    return _LIST_ORDER.index(tag.rpartition(":")[2])


def _make_append_edit(content: bytes, span: ElementSpan, elements: list[str], depth: int) -> tuple[int, int, str]:
    text = _indent_text("\n".join(elements), depth + 2)
    if content.startswith(f"</{span.tag}".encode(), span.end):
        return span.end, span.end, f"{text[depth:]}\n{' ' * depth}"
    return span.end - 2, span.end, f">\n{text}\n{' ' * depth}</{span.tag}>"  # the element was self-closing


def _indent_text(text: str, depth: int) -> str:
    return " " * depth + text.replace("\n", "\n" + " " * depth)


def _format_value(value: str | float | bool) -> str:
    if isinstance(value, str):
        return _INVALID_XML_CHARACTER.sub(" ", value)
    if isinstance(value, bool):
        return str(value).lower()
    return {math.inf: "INF", -math.inf: "-INF"}.get(value) or str(simplify_number(value))


FBC_FORMULA = re.compile(r"(?:[A-Z][a-z]*[0-9]*)+")  # the only syntax that the fbc package allows
_LEVEL_3 = "http://www.sbml.org/sbml/level3"
_FBC = f"{_LEVEL_3}/version1/fbc/version"
_GROUPS = f"{_LEVEL_3}/version1/groups/version1"
_SBO_TERM = re.compile(r"SBO:[0-9]{7}")


def write_sbml(hypergraph: Hypergraph, source: UploadSource, name: str | None) -> bytes:
    require_reactions(hypergraph, "SBML")
    content = source.get_document() if source.document_format == "sbml" else _make_empty_document(hypergraph, name)
    document = SbmlDocument(content)
    writer = _SbmlWriter(document, hypergraph)
    scores, compartments = compute_node_scores(hypergraph, source), resolve_compartments(hypergraph.nodes)
    for node in range(len(writer.species), len(hypergraph.nodes)):
        writer.add_species(node, compartments[node], scores.get(node))
    for reaction in iter_export_reactions(hypergraph, source, len(document.reactions)):
        writer.add_reaction(reaction)
    writer.add_groups()
    if source.document_format != "sbml":
        writer.add_model_elements()
    return insert_elements(content, document, writer.additions, writer.list_attributes)


def replace_sbml_objective(content: bytes, row: int, coefficient: float) -> bytes | None:
    """Return `content` with reaction `row` as its only objective, or None if the document cannot represent that."""
    document = SbmlDocument(content)
    fbc, version = _find_fbc_package(document)
    if not fbc or row >= len(document.reactions) or "id" not in document.reactions[row].attributes:
        return None
    if span := document.spans.get("listOfObjectives"):
        end_tag = re.compile(rf"</{span.tag}\s*>".encode()).match(content, span.end)
        content = content[: span.start] + content[end_tag.end() if end_tag else span.end :]
        document = SbmlDocument(content)
    id = reserve_unique_id("objective", set(document.ids))
    objective = _format_objective(fbc, id, "maximize", {document.reactions[row].attributes["id"]: coefficient}, version)
    tag = f"{fbc}listOfObjectives"
    return insert_elements(content, document, {tag: [objective]}, {tag: {f"{fbc}activeObjective": id}})


def replace_sbml_bounds(content: bytes, bounds: Mapping[int, tuple[float, float]]) -> bytes | None:
    """Return `content` with new `bounds` by reaction row, or None if it does not store bounds as fbc parameters."""
    document = SbmlDocument(content)
    core, used_ids = document.spans["model"].tag.removesuffix("model"), set(document.ids)
    edited, parameters = bytearray(content), []
    for row in sorted((row for row in bounds if row < len(document.reactions)), reverse=True):
        reaction, (lower, upper) = document.reactions[row], bounds[row]
        values = {"reversible": "true"} if lower < 0 and "reversible" in reaction.attributes else {}
        for side, value in ("lower", lower), ("upper", upper):
            values[f"{side}FluxBound"] = id = reserve_unique_id(f"medium_{side}_bound_{row}", used_ids)
            parameters.append(format_element(f"{core}parameter", {"id": id, "value": value, "constant": True}))
        if not values.keys() <= reaction.attributes.keys():
            return None
        for name, text in values.items():
            if match := re.compile(rf"""[\s:]{name}\s*=\s*["']([^"']*)""".encode()).search(edited, reaction.start):
                edited[match.start(1) : match.end(1)] = text.encode()
    content = bytes(edited)
    return insert_elements(content, SbmlDocument(content), {f"{core}listOfParameters": parameters}, {})


def _find_fbc_package(document: SbmlDocument) -> tuple[str, str]:
    """Return the fbc package's prefix, such as `fbc:`, and its version, or two empty strings."""
    packages = ((f"{key.partition(':')[2]}:", uri[-1]) for key, uri in document.root.items() if uri[:-1] == _FBC)
    return next(packages, ("", ""))


def _format_objective(fbc: str, id: str, sense: str, coefficients: dict[str, float], version: str) -> str:
    required: XmlAttributes = {"variableType": "linear"} if version >= "3" else {}
    terms = [
        _format_package_element(fbc, "fluxObjective", {"reaction": reaction, "coefficient": coefficient, **required})
        for reaction, coefficient in coefficients.items()
    ]
    list_element = format_element(f"{fbc}listOfFluxObjectives", None, terms)
    return _format_package_element(fbc, "objective", {"id": id, "type": sense}, [list_element])


def _make_empty_document(hypergraph: Hypergraph, name: str | None) -> bytes:
    id = escape_sbml_id(name or "model")
    model = format_element("model", {"id": f"_{id}" if id[0].isdigit() else id, "name": name, "fbc:strict": False})
    version = "1" if hypergraph.edges.sizes.all() else "2"  # more tools read version 1, but it forbids empty reactions
    root: XmlAttributes = {"xmlns": f"{_LEVEL_3}/version{version}/core", "level": "3", "version": version}
    root |= {"xmlns:fbc": f"{_FBC}2", "fbc:required": False}
    if hypergraph.subsystems:
        root |= {"xmlns:groups": _GROUPS, "groups:required": False}
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{format_element("sbml", root, [model])}\n'.encode()


def _detect_prefix(ids: Iterable[str], prefix: str) -> str:
    """Return `prefix` if at least half of `ids` start with it, or else an empty string."""
    counts = Counter(id.startswith(prefix) for id in ids)
    return prefix if counts[True] >= counts[False] else ""


def _find_shared_parameters(document: SbmlDocument) -> dict[float | None, str]:
    """Return the ids of bound parameters with several uses, by value. A single-use parameter may be
    edited by the user.
    """
    keys = "lowerFluxBound", "upperFluxBound"
    use_counts = Counter(reaction.attributes.get(key, "") for reaction in document.reactions for key in keys)
    shared = [id for id, count in reversed(use_counts.most_common()) if count > 1 and id not in document.assignments]
    return {get_float_attribute(document.parameters.get(id), "value"): id for id in shared}


class _SbmlWriter:
    """Builds new elements that follow the document's conventions for prefixes, escapes and bounds."""

    def __init__(self, document: SbmlDocument, hypergraph: Hypergraph) -> None:
        self.hypergraph = hypergraph
        self.additions: defaultdict[str, list[str]] = defaultdict(list)
        self.list_attributes: dict[str, XmlAttributes] = {}
        self.species = get_species_ids(document)
        self._used_ids = document.ids | set(self.species)
        self._is_level_3 = document.level == "3"
        self._needs_fast = self._is_level_3 and document.root.get("version") == "1"
        self._core = document.spans["model"].tag.removesuffix("model")
        packages = {uri: f"{key.partition(':')[2]}:" for key, uri in document.root.items() if key.startswith("xmlns:")}
        self._fbc, self._fbc_version = _find_fbc_package(document)
        self._groups = packages.get(_GROUPS, "")
        ids = [item["id"] for item in document.compartments if "id" in item]
        self._compartments = {normalise_compartment(id): id for id in ids}
        self._compartment_prefix = _detect_prefix(ids, "C_") if ids else ""
        self._species_prefix = _detect_prefix(self.species, "M_")
        self._reaction_prefix = _detect_prefix((item.attributes.get("id", "") for item in document.reactions), "R_")
        self._has_species = bool(document.species)
        self._uses_named_escapes = any("_DASH_" in id or "_LSQBKT_" in id for id in self.species)
        self._uses_brackets = 2 * sum(unescape_sbml_id(id).endswith("]") for id in self.species) > len(self.species)
        self._genes = {normalise_gene_id(id): id for gene in document.genes if (id := gene.attributes.get("id"))}
        self._parameters = _find_shared_parameters(document)
        self._objective: dict[str, float] = {}
        self._subsystems: defaultdict[str, list[str]] = defaultdict(list)

    def add_species(self, node: int, compartment: str, score: float | None) -> None:
        nodes, boundary = self.hypergraph.nodes, self.hypergraph.boundary
        id = self._reserve_id(
            self._species_prefix + escape_sbml_id(self._convert_id_style(nodes.ids[node]), self._uses_named_escapes)
        )
        self.species.append(id)
        attributes: XmlAttributes = {
            "id": id,
            "name": nodes.names[node] or (nodes.ids[node] if " " in nodes.ids[node] else None),
            "compartment": self._get_or_add_compartment(compartment),
            "hasOnlySubstanceUnits": False,
            "boundaryCondition": boundary is not None and bool(boundary[node]),
            "constant": False,
        }
        formula, charge = nodes.formulas[node], nodes.charges[node]
        if self._fbc and formula and FBC_FORMULA.fullmatch(fbc_formula := formula.replace("*", "R")):
            attributes[f"{self._fbc}chemicalFormula"] = fbc_formula
            formula = None if fbc_formula == formula else formula
        if self._fbc and charge is not None and charge == int(charge):
            attributes[f"{self._fbc}charge"] = charge
            charge = None
        notes = self._wrap_children(
            "notes", [format_notes_body({"FORMULA": formula, "CHARGE": charge, "hyperfill_score": score})]
        )
        annotation = self._build_annotation(id, attributes, nodes.annotations[node] if nodes.annotations else None)
        self._add_element("Species", "species", attributes, [notes, annotation])

    def add_reaction(self, reaction: ExportReaction) -> None:
        flux_attributes = reaction.attributes
        id = self._reserve_id(self._reaction_prefix + escape_sbml_id(reaction.id, self._uses_named_escapes))
        attributes: XmlAttributes = {"id": id, "name": reaction.name, "reversible": flux_attributes.lower < 0}
        if self._needs_fast:
            attributes["fast"] = False
        genes = (
            parse_gene_rule(flux_attributes.gene_rule)
            if flux_attributes.gene_rule and self._fbc_version > "1"
            else None
        )
        notes = {
            "hyperfill_score": reaction.score,
            "GENE_ASSOCIATION": None if genes else flux_attributes.gene_rule,
            "SUBSYSTEM": None if self._groups else flux_attributes.subsystem,
        }
        children = [
            self._wrap_children("notes", [format_notes_body(notes)]),
            self._build_annotation(id, attributes, flux_attributes.annotations),
        ]
        for tag, sign in ("listOfReactants", -1), ("listOfProducts", 1):
            references = [
                self._format_species_reference(node, coefficient * sign)
                for node, coefficient in reaction.terms
                if coefficient * sign > 0
            ]
            children.append(self._wrap_children(tag, references))
        if not self._fbc:
            children.append(self._format_kinetic_law(flux_attributes))
        elif self._fbc_version == "1":
            for operation, value in ("greaterEqual", flux_attributes.lower), ("lessEqual", flux_attributes.upper):
                bound = _format_package_element(
                    self._fbc, "fluxBound", {"reaction": id, "operation": operation, "value": value}
                )
                self.additions[f"{self._fbc}listOfFluxBounds"].append(bound)
        else:
            attributes[f"{self._fbc}lowerFluxBound"] = self._get_or_add_parameter(flux_attributes.lower)
            attributes[f"{self._fbc}upperFluxBound"] = self._get_or_add_parameter(flux_attributes.upper)
        if genes:
            children.append(
                format_element(f"{self._fbc}geneProductAssociation", None, [self._format_association(genes)])
            )
        if flux_attributes.objective:
            self._objective[id] = flux_attributes.objective
        if flux_attributes.subsystem and self._groups:
            self._subsystems[flux_attributes.subsystem].append(id)
        self._add_element("Reactions", "reaction", attributes, children)

    def add_groups(self) -> None:
        for index, (name, reactions) in enumerate(self._subsystems.items(), 1):
            members = [_format_package_element(self._groups, "member", {"idRef": id}) for id in reactions]
            attributes: XmlAttributes = {
                "id": self._reserve_id(f"subsystem_{index}"),
                "name": name,
                "kind": "partonomy",
            }
            list_element = format_element(f"{self._groups}listOfMembers", None, members)
            group = _format_package_element(self._groups, "group", attributes, [list_element])
            self.additions[f"{self._groups}listOfGroups"].append(group)

    def add_model_elements(self) -> None:
        """Add the objective and any unreferenced genes and compartments. An uploaded document already has them."""
        for gene in [*self.hypergraph.gene_names, *self.hypergraph.gene_annotations]:
            self._get_or_add_gene(gene)
        for compartment in self.hypergraph.compartment_names:
            self._get_or_add_compartment(compartment)
        if not self._objective:
            return
        id, sense = self._reserve_id("objective"), "maximize" if self.hypergraph.maximise else "minimize"
        self.additions[f"{self._fbc}listOfObjectives"].append(
            _format_objective(self._fbc, id, sense, self._objective, self._fbc_version)
        )
        self.list_attributes[f"{self._fbc}listOfObjectives"] = {f"{self._fbc}activeObjective": id}

    def _reserve_id(self, preferred_id: str) -> str:
        return reserve_unique_id(f"_{preferred_id}" if preferred_id[0].isdigit() else preferred_id, self._used_ids)

    def _add_element(self, plural: str, tag: str, attributes: XmlAttributes, children: Iterable[str] = ()) -> None:
        self.additions[f"{self._core}listOf{plural}"].append(format_element(self._core + tag, attributes, children))

    def _wrap_children(self, tag: str, children: list[str]) -> str:
        return format_element(self._core + tag, None, children) if any(children) else ""

    def _build_annotation(self, id: str, attributes: XmlAttributes, annotations: Annotations | None) -> str:
        """Add the SBO term and a metaid to `attributes`, and return the annotation element with the
        cross-references.
        """
        if self._is_level_3 and _SBO_TERM.fullmatch(term := get_sbo_term(annotations)):
            attributes["sboTerm"] = term
        if not (urls := format_annotation_urls(annotations or {})):
            return ""
        attributes["metaid"] = metaid = self._reserve_id(f"meta_{id}")
        return self._wrap_children("annotation", [format_rdf_annotation(metaid, urls)])

    def _get_or_add_compartment(self, compartment: str) -> str:
        if compartment not in self._compartments:
            id = self._compartments[compartment] = self._reserve_id(
                self._compartment_prefix + escape_sbml_id(compartment)
            )
            name = self.hypergraph.compartment_names.get(compartment)
            self._add_element("Compartments", "compartment", {"id": id, "name": name, "constant": True})
        return self._compartments[compartment]

    def _convert_id_style(self, node: str) -> str:
        """Convert a pool id to the document's style, such as `glc__D_c` to `glc-D_c` or `glc__D[c]`."""
        if not self._has_species or split_compartment(node)[1] is None:
            return node
        compound, compartment = split_compartment(
            generate_id_variants(node)[0] if self._uses_named_escapes else node.removeprefix("M_")
        )
        compound = compound.replace("__", "-") if self._uses_named_escapes else compound
        return f"{compound}[{compartment}]" if self._uses_brackets else f"{compound}_{compartment}"

    def _format_species_reference(self, node: int, coefficient: float) -> str:
        attributes: XmlAttributes = {"species": self.species[node], "stoichiometry": coefficient}
        return format_element(f"{self._core}speciesReference", attributes | {"constant": self._is_level_3 or None})

    def _get_or_add_parameter(self, value: float) -> str:
        if value not in self._parameters:
            self._parameters[value] = self._reserve_id(re.sub(r"\W", "_", f"bound_{value:g}".replace("-", "minus_")))
            self._add_element(
                "Parameters", "parameter", {"id": self._parameters[value], "value": value, "constant": True}
            )
        return self._parameters[value]

    def _format_kinetic_law(self, flux_attributes: ReactionAttributes) -> str:
        """Serialise the bounds as kinetic law parameters, the convention before the fbc package."""
        values = {
            "LOWER_BOUND": flux_attributes.lower,
            "UPPER_BOUND": flux_attributes.upper,
            "OBJECTIVE_COEFFICIENT": 0,
            "FLUX_VALUE": 0,
        }
        tag = "localParameter" if self._is_level_3 else "parameter"
        parameters = [format_element(self._core + tag, {"id": id, "value": value}) for id, value in values.items()]
        list_element = self._wrap_children(
            "listOfLocalParameters" if self._is_level_3 else "listOfParameters", parameters
        )
        math = format_element("math", {"xmlns": "http://www.w3.org/1998/Math/MathML"}, ["<ci>FLUX_VALUE</ci>"])
        return self._wrap_children("kineticLaw", [math, list_element])

    def _format_association(self, genes: GeneRuleNode | str) -> str:
        if isinstance(genes, str):
            return _format_package_element(self._fbc, "geneProductRef", {"geneProduct": self._get_or_add_gene(genes)})
        return format_element(self._fbc + genes.operator, None, map(self._format_association, genes.terms))

    def _get_or_add_gene(self, gene: str) -> str:
        if gene not in self._genes:
            id = self._genes[gene] = self._reserve_id(f"G_{escape_sbml_id(gene)}")
            fbc_attributes = {"id": id, "name": self.hypergraph.gene_names.get(gene) or None, "label": gene}
            attributes: XmlAttributes = {self._fbc + key: value for key, value in fbc_attributes.items()}
            annotation = self._build_annotation(id, attributes, self.hypergraph.gene_annotations.get(gene))
            product = format_element(f"{self._fbc}geneProduct", attributes, [annotation])
            self.additions[f"{self._fbc}listOfGeneProducts"].append(product)
        return self._genes[gene]


def _format_package_element(prefix: str, tag: str, attributes: XmlAttributes, children: Iterable[str] = ()) -> str:
    """Serialise an element of a package such as fbc, where attribute names also have `prefix`."""
    return format_element(prefix + tag, {prefix + key: value for key, value in attributes.items()}, children)

"""Test helpers that build input files, import them and inspect the result."""

import io

import openpyxl
import pytest

from app.formats import ReadLimits, ReadOptions, Upload, export_hypergraph, read_upload
from models.chemistry.equations import format_equation
from models.core.errors import InvalidInputError


def import_content(content, filename=None, limits=None, node_table=None, **options):
    def make_upload(data, name):
        return Upload(data.encode() if isinstance(data, str) else data, name)

    table = None if node_table is None else make_upload(node_table, None)
    return read_upload(make_upload(content, filename), ReadOptions(**options), limits or ReadLimits(), table)


def get_import_error(content, filename=None, **arguments):
    with pytest.raises(InvalidInputError) as exc_info:
        import_content(content, filename, **arguments)
    return exc_info.value


def export_bytes(imported, format):
    return export_hypergraph(imported.hypergraph, imported.source, imported.name, format).content


def get_node_sets(imported):
    edges, ids = imported.hypergraph.edges, imported.hypergraph.nodes.ids
    return [[ids[node] for node in edges.nodes[edges.get_entry_slice(row)]] for row in range(len(edges))]


def get_equations(imported):
    edges = imported.hypergraph.edges
    return [format_equation(edges, row, imported.hypergraph.nodes.ids) for row in range(len(edges))]


def get_listings(imported):
    report = imported.report
    return {listing.kind: listing.items for listing in report.left_out + report.merged + report.notes}


def get_node_attributes(imported, id_or_alias):
    nodes = imported.hypergraph.nodes
    row = nodes.index[id_or_alias]
    return nodes.ids[row], nodes.names[row], nodes.formulas[row], nodes.charges[row], nodes.compartments[row]


def make_workbook(edit=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book)
    book.save(file := io.BytesIO())
    return file.getvalue()


def make_sbml(species, reactions, dialect="fbc2", objective=None, compartments=("c", "e")):
    """Build an SBML document.

    A species is `id` or `id|attributes|content`. A reaction is `(id, left, right, lower, upper[, attributes])`.
    """
    is_level_3 = dialect != "level2"
    constant_attribute = ' constant="true"' if is_level_3 else ""

    def format_species(entry):
        id, extra, content = [*entry.split("|"), "", ""][:3]
        defaults = {"compartment": compartments[0]}
        if is_level_3:
            defaults |= dict.fromkeys(["hasOnlySubstanceUnits", "boundaryCondition", "constant"], "false")
        default_attributes = " ".join(f'{key}="{value}"' for key, value in defaults.items() if key not in extra)
        return f'<species id="{id}" {extra} {default_attributes}>{content}</species>'

    def format_side(tag, terms):
        pairs = [term.rpartition("*")[::2] for term in terms.split()]
        references = "".join(
            f'<speciesReference species="{id}" stoichiometry="{coefficient or 1}"{constant_attribute}/>'
            for coefficient, id in pairs
        )
        return f"<{tag}>{references}</{tag}>" if references else ""

    def format_reaction(id, left, right, lower, upper, extra=""):
        law = ""
        if dialect == "fbc2":
            extra += f' fbc:lowerFluxBound="{get_parameter_id(lower)}" fbc:upperFluxBound="{get_parameter_id(upper)}"'
        if dialect == "level2":
            values = {"LOWER_BOUND": lower, "UPPER_BOUND": upper, "OBJECTIVE_COEFFICIENT": int(id == objective)}
            law = "".join(f'<parameter id="{key}" value="{value}"/>' for key, value in values.items())
            math = '<math xmlns="http://www.w3.org/1998/Math/MathML"><cn>0</cn></math>'
            law = f"<kineticLaw>{math}<listOfParameters>{law}</listOfParameters></kineticLaw>"
        sides = format_side("listOfReactants", left) + format_side("listOfProducts", right)
        return f'<reaction id="{id}" reversible="true" fast="false" {extra}>{sides}{law}</reaction>\n'

    def get_parameter_id(value):
        return f"b{value}".replace("-", "_")

    lists = {
        "listOfCompartments": [f'<compartment id="{id}"{constant_attribute}/>' for id in compartments],
        "listOfSpecies": map(format_species, species),
    }
    if dialect == "fbc2":
        values = sorted({value for reaction in reactions for value in reaction[3:5]})
        lists["listOfParameters"] = [
            f'<parameter id="{get_parameter_id(value)}" value="{value}"{constant_attribute}/>' for value in values
        ]
    lists["listOfReactions"] = [format_reaction(*reaction) for reaction in reactions]
    if dialect == "fbc1":
        lists["fbc:listOfFluxBounds"] = [
            f'<fbc:fluxBound fbc:reaction="{reaction[0]}" fbc:operation="{operation}" fbc:value="{value}"/>'
            for reaction in reactions
            for operation, value in zip(["greaterEqual", "lessEqual"], reaction[3:5], strict=True)
        ]
    body = "".join(f"<{tag}>\n{''.join(items)}</{tag}>\n" for tag, items in lists.items())
    if objective and is_level_3:
        body += (
            '<fbc:listOfObjectives fbc:activeObjective="o"><fbc:objective fbc:id="o" fbc:type="maximize">'
            f'<fbc:listOfFluxObjectives><fbc:fluxObjective fbc:reaction="{objective}" fbc:coefficient="1"/>'
            "</fbc:listOfFluxObjectives></fbc:objective></fbc:listOfObjectives>"
        )
    root = 'xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4"'
    if is_level_3:
        root = 'xmlns="http://www.sbml.org/sbml/level3/version1/core" level="3" version="1" fbc:required="false" '
        root += f'xmlns:fbc="http://www.sbml.org/sbml/level3/version1/fbc/version{dialect[-1]}"'
    strict = ' fbc:strict="true"' if dialect == "fbc2" else ""
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<sbml {root}>\n<model id="toy"{strict}>\n{body}</model>\n</sbml>\n'

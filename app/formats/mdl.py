"""Reads MDL RXN files, and the reactions of RD files, with RDKit."""

import re

from app.formats.building.builder import HypergraphBuilder
from app.formats.notation.equations import parse_equation
from models.core.errors import InvalidInputError

MDL_SIGNATURE = re.compile(r"\s*\$(?:RXN|RDFILE)\b")
_REACTION_BLOCK = re.compile(
    r"^(?:\$RFMT +\$R[IE]REG +(\S+) *\n)?(\$RXN.*\n(.*)(?:\n(?!\$(?:DTYPE|[RM]FMT|RXN)).*)*)", re.MULTILINE
)


def read_mdl_reactions(text: str, builder: HypergraphBuilder) -> None:
    """Add each reaction with the node ids that its reaction SMILES would have. Agents are omitted."""
    from rdkit import Chem, rdBase  # slow to import
    from rdkit.Chem import rdChemReactions

    builder.findings.add_note("unused", *re.findall(r"^\$DTYPE +(.*\S)", text, re.MULTILINE))
    for number, block in enumerate(_REACTION_BLOCK.finditer(re.sub(r"\r\n?", "\n", text)), 1):
        location = f"MDL RXN record {number}"
        try:
            with rdBase.BlockLogs():
                reaction = rdChemReactions.ReactionFromRxnBlock(block[2] + "\n", sanitize=True, removeHs=True)
                sides = [
                    ".".join(Chem.MolToSmiles(molecule).replace(".", "~") for molecule in molecules)
                    for molecules in (reaction.GetReactants(), reaction.GetProducts())
                ]
        except (ValueError, RuntimeError) as error:
            raise InvalidInputError(f"{location} is malformed or truncated: {error}.") from None
        builder.add_hyperedge(parse_equation(">>".join(sides), location).reaction, block[1], block[3].strip())

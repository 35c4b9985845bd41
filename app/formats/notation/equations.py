"""Parses reaction equations, for both files and requests."""

import math
import re
from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

from app.formats.messages import quote_value
from hyperfill_shared.arrows import ARROW, BACKWARD_ARROWS, REVERSIBLE_ARROWS
from models.chemistry.equations import Smiles
from models.chemistry.molecules import MAX_SMILES_LENGTH
from models.core.errors import InvalidInputError
from models.core.hyperedges import Reaction

# Reactants, agents and products, then an optional CXSMILES extension and title. Does not match the arrows `->` and
# `=>`, or the header `reactants>reagents>products`.
_PART = r"([^\s>,;\"]*+)(?<![-=])"
REACTION_SMILES = re.compile(rf"(?!(?i:reactant)){_PART}>{_PART}>{_PART}(?:\s+\|([^|]*)\|)?(?:\s+([^\s>]+))?")
_FRAGMENT_GROUPS = re.compile(r"(?:^|,)f:((?:[0-9]{1,9}(?:[.,]|$))+)")
_SMILES_SYNTAX = re.compile(r"[CN]\(|[CNO)]=|c1")
_SAMPLE_SIZE = 50


def parse_reaction_smiles(reactants: str, products: str, agents: str = "", extension: str = "") -> Reaction:
    """Return the reaction, with a canonical `Smiles` for each molecule. Agents are not members.

    Fragments form one molecule, such as a salt, if `~` joins them or if the CXSMILES `extension` groups them with `f:`.
    """
    parts = [list(filter(None, part.split("."))) for part in (reactants, agents, products)]
    fragments = [(side, fragment) for side, part in enumerate(parts) for fragment in part]
    molecules = {index: [index] for index in range(len(fragments))}
    groups = _FRAGMENT_GROUPS.search(extension)
    for group in groups[1].strip(".,").split(",") if groups else ():
        indices = sorted({int(index) for index in group.split(".")})
        if any(
            molecules.pop(index, None) != [index] or fragments[index][0] != fragments[indices[0]][0]
            for index in indices
        ):
            raise InvalidInputError(f"the CXSMILES group f:{group} must list ungrouped fragments of one side")
        molecules[indices[0]] = indices
    sides: list[Counter[str]] = [Counter(), Counter(), Counter()]
    for first, indices in sorted(molecules.items()):
        if (side := fragments[first][0]) != 1:
            sides[side][_canonicalise_smiles(".".join(fragments[index][1] for index in indices).replace("~", "."))] += 1
    return Reaction(sides[0], sides[2])


@lru_cache(maxsize=4096)
def _canonicalise_smiles(smiles: str) -> Smiles:
    from rdkit import Chem, rdBase

    if len(smiles) > MAX_SMILES_LENGTH:
        raise InvalidInputError(f"a molecule's SMILES is longer than the limit of {MAX_SMILES_LENGTH:,} characters")

    def parse_molecule(text: str) -> Any:
        # Data sets mined from patents contain some invalid valences. Those molecules are still usable as nodes.
        return Chem.MolFromSmiles(text) or Chem.MolFromSmiles(text, sanitize=False)

    with rdBase.BlockLogs():
        if not smiles.isascii() or (molecule := parse_molecule(smiles)) is None:
            raise InvalidInputError(f"{quote_value(smiles)} is not the SMILES of a valid molecule")
        if ":" in smiles:
            for atom in molecule.GetAtoms():
                atom.SetAtomMapNum(0)
            # Map numbers can make a symmetric atom look like a stereocentre. Reparsing removes those.
            molecule = parse_molecule(Chem.MolToSmiles(molecule)) or molecule
        return Smiles(Chem.MolToSmiles(molecule))


def are_smiles(ids: list[str]) -> bool:
    """Return whether a sample of `ids` shows them to be SMILES. Short ids such as `CO` and `NO` are no evidence."""
    sample = ids[:: max(1, len(ids) // _SAMPLE_SIZE)]
    if 3 * sum(bool(_SMILES_SYNTAX.search(node)) for node in sample) <= len(sample):
        return False
    try:
        return all(" " not in node and _canonicalise_smiles(node) for node in sample)
    except InvalidInputError:
        return False


# The arrow of a glycosidic bond, as in `(1->3)-beta-D-glucan`, is part of a name.
_LINKAGE = re.compile(
    r"[(\[][^\s()\[\]<>→]{0,12}[0-9'] ?(?:<?-{1,2}>|→|↔) ?[0-9NO][^\s()\[\]]{0,12}[)\]]|\d(?:->|→)\d(?=-)"
)
_LABEL = re.compile(r"((?:(?! \+ )[^()]|\([^()]*\)){1,200}?) ?:(?: |$)")
_COMPARTMENT = re.compile(r"(\[\w+\]) ?: ?")
_SUFFIX = re.compile(r" ?(\[\w{1,3}\])$")
_PLUS = re.compile(r"(?<!\S)\+(?!\S)")
_NUMBER = r"[-−]?(?:[0-9]+/[1-9][0-9]*|0,[0-9]+|(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
_COEFFICIENT = re.compile(rf"(?:({_NUMBER}) (?:[*×] )?|\(({_NUMBER})\)(?: |(?=\w)))(?=\S)")
_SYMBOLIC_COEFFICIENT = re.compile(r"(?:[0-9]*[nm](?:[-+][0-9nm]+)?|\([0-9]*[nm](?:[-+][0-9nm]+)?\)) (?=\S)")


class ParsedEquation(NamedTuple):
    reaction: Reaction
    id: str | None = None
    symbolic: bool = False  # a polymer coefficient, such as `n` or `m`, was replaced by 1
    backward: bool = False  # the arrow points left, so the tail is what was written on the right


def has_arrow(text: str) -> bool:
    return bool(_find_arrows(text) or (">" in text and REACTION_SMILES.fullmatch(_split_label(text.strip())[1])))


def parse_equation(text: str, location: str, is_path: bool = False) -> ParsedEquation:
    """Parse an equation such as `HEX1: [c] : atp + 2 glc -> adp + g6p`. `location`, such as "Line 3",
    prefixes errors. If `is_path`, it is a JSON path.
    """
    try:
        return _parse_normalised_equation(" ".join(text.split()))
    except InvalidInputError as error:
        raise InvalidInputError(
            f"{location}: can't read the equation {quote_value(text.strip())}: {error}.",
            code="invalid_equation",
            path=location if is_path else None,
        ) from None


def _parse_normalised_equation(text: str) -> ParsedEquation:
    label, text = _split_label(text)
    if text.count(">") == 2 and (smiles := REACTION_SMILES.fullmatch(text)):
        reactants, agents, products, extension, title = smiles.groups("")
        return ParsedEquation(parse_reaction_smiles(reactants, products, agents, extension), label or title or None)
    compartment = ""
    if prefix := _COMPARTMENT.match(text):
        compartment, text = prefix[1], text[prefix.end() :]
    arrows = _find_arrows(text)
    if len(arrows) != 1:
        arrow_summary = f"{len(arrows)} arrows" if arrows else "no arrow"
        raise InvalidInputError(f"it has {arrow_summary}; write one, such as -> or <=>")
    arrow = arrows[0][0]
    left, right = text[: arrows[0].start()], text[arrows[0].end() :]
    if " " not in text and re.search(r"\w\+\w", text):
        raise InvalidInputError("only a plus with spaces around it separates nodes, as in a + b -> c")
    reversible = arrow in ("=", "==", *REVERSIBLE_ARROWS) or (arrow[0] == "<" and arrow[-1] == ">")
    if backward := not reversible and (arrow[0] == "<" or arrow in BACKWARD_ARROWS):
        left, right = right, left
    tail, symbolic_tail = _parse_side(left.strip(), compartment)
    head, symbolic_head = _parse_side(right.strip(), compartment)
    return ParsedEquation(Reaction(tail, head, reversible), label, symbolic_tail or symbolic_head, backward)


def _split_label(text: str) -> tuple[str | None, str]:
    label = _LABEL.match(text) if ":" in text and not _COMPARTMENT.match(text) else None
    return (label[1], text[label.end() :]) if label and not ARROW.search(label[1]) else (None, text)


def _find_arrows(text: str) -> list[re.Match[str]]:
    arrows = list(ARROW.finditer(text))
    if not arrows or (len(arrows) == 1 and f" {arrows[0][0]} " in text and "(" not in text):
        return arrows
    return list(ARROW.finditer(_LINKAGE.sub(lambda linkage: "_" * len(linkage[0]), text)))


def _parse_side(text: str, compartment: str) -> tuple[dict[str, float], bool]:
    side: dict[str, float] = {}
    symbolic = False
    for term in map(str.strip, _PLUS.split(text)) if text not in ("", "∅") else ():
        if not term:
            raise InvalidInputError("a plus has no node beside it")
        value = 1.0
        if match := _COEFFICIENT.match(term):
            value, term = _parse_coefficient(match[1] or match[2]), term[match.end() :]
        elif match := _SYMBOLIC_COEFFICIENT.match(term):
            symbolic, term = True, term[match.end() :]
        if term.endswith("]") and (suffix := _SUFFIX.search(term)):
            term = term[: suffix.start()] + suffix[1]
        else:
            term += compartment
        if value:
            side[term] = side.get(term, 0) + value
    return side, symbolic


def _parse_coefficient(text: str) -> float:
    numerator, _, denominator = text.replace(",", ".").replace("−", "-").partition("/")
    coefficient = float(numerator) / float(denominator or 1)
    if not 0 <= coefficient < math.inf:
        raise InvalidInputError(f"the coefficient {quote_value(text)} is not a positive, finite number")
    return coefficient

"""Parses gene rules such as `(b1 and b2) or b3`."""

import re
from typing import NamedTuple

# Supplementary tables separate isozymes with commas or semicolons, and the subunits of a complex with a plus.
_OPERATORS = dict.fromkeys(("and", "&", "&&", "+"), "and") | dict.fromkeys(("or", "|", "||", ",", ";"), "or")
_PIPE_SEPARATED_ID = r"(?:fig|kb|gi|gnl|lcl|ref|sp|tr)\|[^\s()&,;]+"  # such as RAST's fig|83333.1.peg.4
_TOKEN = re.compile(rf"{_PIPE_SEPARATED_ID}|&&|\|\||[()&|,;+]|[^\s()&|,;+]+(?:\+(?!\w))?")
_NONSTANDARD_OPERATOR = re.compile(r"[&|,;+]|\b(?:AND|And|OR|Or)\b")
_MAX_DEPTH = 50


class GeneRuleNode(NamedTuple):
    operator: str
    terms: list[GeneRuleNode | str]


def normalise_gene_rule(rule: str) -> str:
    """Replace alternative operators with `and` and `or`: `g1&g2|g3` becomes `g1 and g2 or g3`."""
    if not _NONSTANDARD_OPERATOR.search(rule):
        return rule.strip()
    return " ".join(_tokenise_rule(rule.strip(" ,;"))).replace("( ", "(").replace(" )", ")")


def extract_gene_ids(rule: str) -> list[str]:
    return [token for token in _tokenise_rule(rule) if token not in ("and", "or", "(", ")")]


def parse_gene_rule(rule: str) -> GeneRuleNode | str | None:
    """Return the syntax tree of `rule`, in which `and` binds tighter than `or`, or None if it is malformed."""
    tokens = _tokenise_rule(rule)[::-1]

    def parse_expression(operator: str, depth: int) -> GeneRuleNode | str:
        terms = []
        while True:
            terms.append(parse_expression("and", depth) if operator == "or" else parse_operand(depth))
            if tokens[-1:] != [operator]:
                return terms[0] if len(terms) == 1 else GeneRuleNode(operator, terms)
            tokens.pop()

    def parse_operand(depth: int) -> GeneRuleNode | str:
        token = tokens.pop()
        if token in ("and", "or", ")") or depth > _MAX_DEPTH:
            raise ValueError(token)
        if token != "(":
            return token
        subtree = parse_expression("or", depth + 1)
        if tokens.pop() != ")":
            raise ValueError(token)
        return subtree

    try:
        tree = parse_expression("or", 0)
    except ValueError, IndexError:
        return None
    return None if tokens else tree


def _tokenise_rule(rule: str) -> list[str]:
    return [_OPERATORS.get(token.lower(), token) for token in _TOKEN.findall(rule)]

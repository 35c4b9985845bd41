"""Normalise the variants of a metabolite id: `atp_c`, `M_atp_c`, `atp[c]`, `M_atp__91__c__93__`."""

import re
import sys

ESCAPE_WORDS = {"DASH": "-", "LPAREN": "(", "RPAREN": ")", "LSQBKT": "[", "RSQBKT": "]", "FSLASH": "/", "BSLASH": "\\"}
ESCAPE_WORDS |= {"COMMA": ",", "PERIOD": ".", "APOS": "'", "COLON": ":", "PLUS": "+", "SPACE": " "}
_ESCAPE = re.compile(rf"__([0-9]{{2,7}})__|__({'|'.join(ESCAPE_WORDS)})__|_({'|'.join(ESCAPE_WORDS)})_")
_SUFFIX = re.compile(r"(.*[^-_])(?:_([a-z]{1,2}[0-9]?)|\[([a-z]{1,3}[0-9]?|[0-9]{1,2})\]|\(([a-z])\))", re.DOTALL)
_STEREO = re.compile(r"(?<=[a-z0-9])_(?=(?:[DLRSM]|LL|DD|LD)$)")
_SEED_COMPARTMENTS = (("c0", "0"), ("e0", "1"), ("p0", "2"))  # in ModelSEED's models, and in its table


def unescape_sbml_id(sbml_id: str) -> str:
    """Decode the escapes with which tools encode punctuation in an SBML id."""
    return _ESCAPE.sub(_decode_escape, sbml_id)


def _decode_escape(match: re.Match[str]) -> str:
    if word := match[2] or match[3]:
        return ESCAPE_WORDS[word]
    code = int(match[1])
    escapable = code <= sys.maxunicode and chr(code).isprintable() and not (code < 128 and chr(code).isalnum())
    return chr(code) if escapable else match[0]


def split_compartment(node: str) -> tuple[str, str | None]:
    """Split a node id into compound and compartment: `atp_c`, `atp[c]` and `atp(c)` all yield `("atp", "c")`."""
    match = _SUFFIX.fullmatch(node)
    return (match[1], match[2] or match[3] or match[4]) if match else (node, None)


def generate_id_variants(node: str) -> list[str]:
    """Return the variants of a metabolite id. The first is the BiGG form, which is the same for all variants."""
    compound, compartment = split_compartment(unescape_sbml_id(node.removeprefix("M_")))
    if compartment is None:
        return [compound, f"M_{compound}"]
    if compound.startswith("cpd"):
        for in_models, in_table in _SEED_COMPARTMENTS:
            if compartment in (in_models, in_table):
                canonical = f"{compound}_{in_models}"
                return [canonical, f"{compound}[{in_models}]", f"{compound}[{in_table}]", f"M_{canonical}"]
    modern = _STEREO.sub("__", compound.replace("-", "__")) if " " not in compound else compound
    compounds = dict.fromkeys([modern, compound, modern.replace("__", "-"), modern.replace("__", "_")])
    variants = [variant for name in compounds for variant in (f"{name}_{compartment}", f"{name}[{compartment}]")]
    return [*variants, f"M_{variants[0]}"]

"""Detection of bibliography formats. It is separate from the parsers, whose libraries are slow to import."""

import re

_SIGNATURES = {
    "ris": re.compile(r"^TY {1,2}- .*+\s++[A-Z][A-Z0-9] {1,2}-(?: |$)", re.MULTILINE),
    "medline": re.compile(r"^PMID- *[0-9]+\s+[A-Z]{2,4} {0,2}- ", re.MULTILINE),
    "wos": re.compile(r"\A\s*FN .*+\s++VR [0-9]|^PT [A-Z] *\n+(?:AU|AF|BA|CA|GP) ", re.MULTILINE),
    "bibtex": re.compile(r"^[ \t]*@[A-Za-z]+\s*+[{(]\s*+(?:[^\n,=]*+\s*+,(?:\s|%.*+)*+)?[\w-]++\s*+=", re.MULTILINE),
}
BIBLIOGRAPHY_FORMATS = list(_SIGNATURES)


def detect_bibliography_format(prefix: str) -> str | None:
    """Return the format whose signature occurs in `prefix`, the start of a file, or None."""
    prefix = prefix.replace("\r", "\n")
    return next((format for format, signature in _SIGNATURES.items() if signature.search(prefix)), None)

"""Converts cross-references to and from their formats in SBML, COBRA JSON and notes."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from models.core.nodes import Annotations

_URL = re.compile(r"^(?:https?://identifiers\.org/|urn:miriam:)([^:/\n]+)[:/](.+)", re.MULTILINE)
_PAIR_SEPARATOR = re.compile(r";(?= ?[A-Za-z][\w.-]*/)")  # an InChI also contains semicolons
# CarveMe writes cross-references as notes, keyed by BiGG's database names.
_NOTE_NAMESPACES = {
    "BIOCYC": "biocyc",
    "CHEBI": "chebi",
    "EC NUMBER": "ec-code",
    "HUMAN METABOLOME DATABASE": "hmdb",
    "KEGG COMPOUND": "kegg.compound",
    "KEGG REACTION": "kegg.reaction",
    "METANETX (MNX) CHEMICAL": "metanetx.chemical",
    "METANETX (MNX) EQUATION": "metanetx.reaction",
    "RHEA": "rhea",
    "SEED COMPOUND": "seed.compound",
    "SEED REACTION": "seed.reaction",
}


def parse_annotation_urls(urls: Iterable[str]) -> Annotations:
    """Parse `http://identifiers.org/kegg.compound/C00002` as `{"kegg.compound": ["C00002"]}`. Other
    URLs are ignored.
    """
    annotations: Annotations = {}
    for namespace, id in _URL.findall("\n".join(dict.fromkeys(urls))):  # one regex call is faster than one per URL
        if namespace.isupper():  # the prefix in `CHEBI:15422` is part of the id
            namespace, id = namespace.lower(), f"{namespace}:{id}"
        annotations.setdefault(namespace, []).append(id)
    return annotations


def parse_annotation_notes(notes: Mapping[str, str]) -> Annotations:
    text_by_namespace = {_NOTE_NAMESPACES[key]: text for key, text in notes.items() if key in _NOTE_NAMESPACES}
    return {
        namespace: text.replace(";", " ").replace(",", " ").split() for namespace, text in text_by_namespace.items()
    }


def parse_annotation_json(value: Any) -> Annotations:
    """Parse a map from namespace to an id or a list of ids, or a list of such pairs. Other values are ignored."""
    pairs = value.items() if type(value) is dict else value if type(value) is list else ()
    annotations: Annotations = {}
    for pair in pairs:
        if type(pair) in (list, tuple) and len(pair) == 2 and type(pair[0]) is str:
            namespace, ids = pair
            for id in ids if type(ids) is list else [ids]:
                if type(id) in (str, int) and id != "":
                    annotations.setdefault("sbo" if namespace == "SBO" else namespace, []).append(str(id))
    return annotations


def get_sbo_term(annotations: Annotations | None) -> str:
    return annotations["sbo"][0] if annotations and annotations.get("sbo") else ""


def parse_annotation_cell(cell: str) -> Annotations:
    """Parse a cell in RAVEN's format, such as `chebi/CHEBI:15422;kegg.compound/C00002`."""
    return parse_annotation_json([part.strip().split("/", 1) for part in _PAIR_SEPARATOR.split(cell)])


def format_annotation_cell(annotations: Annotations) -> str:
    return ";".join(f"{namespace}/{id}" for namespace, ids in annotations.items() for id in ids)


def format_annotation_urls(annotations: Annotations) -> list[str]:
    """Return identifiers.org URLs, excluding the SBO term, which SBML stores as an attribute."""
    pairs = ((namespace, id) for namespace, ids in annotations.items() if namespace != "sbo" for id in ids)
    return [f"https://identifiers.org/{namespace.lower()}/{id}" for namespace, id in pairs]


def format_annotation_json(annotations: Annotations | None) -> dict[str, str | list[str]] | None:
    """Return `annotations` in cobra's format, where a single id is not wrapped in a list."""
    return (
        {namespace: ids[0] if len(ids) == 1 else ids for namespace, ids in annotations.items()} if annotations else None
    )

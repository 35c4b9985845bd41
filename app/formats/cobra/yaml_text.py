"""YAML for COBRA models: parses all scalars as strings, and appends entries without changing the existing text."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from app.formats.messages import quote_value
from app.formats.options import ReadLimits
from models.core.errors import InvalidInputError

_ORDERED_MAP = "tag:yaml.org,2002:omap"
_RESERVED_WORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def parse_yaml(text: str, limits: ReadLimits) -> Any:
    """Build lists, dicts and strings from the parser's events.

    A YAML loader is five times slower, has no depth limit, and converts the metabolite `NO` to `false`.
    """
    root: list[Any] = []
    open_collections: list[tuple[Any, list[Any]]] = [(None, root)]
    anchors: dict[str | None, Any] = {}
    value: Any
    try:
        for event in yaml.parse(text, _LOADER):
            if isinstance(event, yaml.CollectionStartEvent):
                open_collections.append((event, []))
                limits.check_limit("json_depth", len(open_collections) - 1, "The YAML is nested too deeply")
                continue
            if isinstance(event, yaml.ScalarEvent):
                value = anchors[event.anchor] = event.value
            elif isinstance(event, yaml.CollectionEndEvent):
                start, items = open_collections.pop()
                value = anchors[start.anchor] = _build_collection(start, items)
            elif isinstance(event, yaml.AliasEvent):
                # Allow only small aliased values, so that a short file cannot expand to a huge model.
                value = anchors.get(event.anchor)
                if value is None or (type(value) is not str and len(value) > 100):
                    raise InvalidInputError(f"The YAML alias {quote_value(event.anchor)} is undefined or too large.")
            else:
                continue
            open_collections[-1][1].append(value)
    except yaml.YAMLError as error:
        raise InvalidInputError(f"The YAML is malformed: {_format_error(error)}.") from None
    return root[0] if root else None


def _format_error(error: yaml.YAMLError) -> str:
    return " ".join(str(error).split())


def _build_collection(start: Any, items: list[Any]) -> Any:
    if isinstance(start, yaml.MappingStartEvent):
        if all(type(key) is str for key in items[::2]):
            return dict(zip(items[::2], items[1::2], strict=True))
    elif start.tag != _ORDERED_MAP:
        return items
    elif all(type(item) is dict for item in items):
        return {key: value for item in items for key, value in item.items()}
    raise InvalidInputError(
        f"The YAML is malformed: the map at line {start.start_mark.line + 1} must consist of string keys and values."
    )


def write_yaml(document: dict[str, Any]) -> str:
    """Serialise `document` in cobra's YAML layout, with all string values quoted."""
    return "\n".join(["!!omap", *_iter_block_lines(document, "")]) + "\n"


def append_yaml(text: str, additions: Mapping[str, list[dict[str, Any]] | dict[str, str]]) -> str:
    """Append `additions` to the top-level lists and maps of `text`. A missing section is inserted
    before `reactions`.
    """
    if not any(additions.values()):
        return text
    try:
        root: Any = next(yaml.compose_all(text, _LOADER))
    except yaml.YAMLError as error:  # such as a duplicate anchor, which `parse_yaml` accepts
        raise InvalidInputError(
            f"Cannot append to the uploaded YAML: {_format_error(error)}. Export as cobra."
        ) from None
    pairs = root.value if isinstance(root, yaml.MappingNode) else [pair for item in root.value for pair in item.value]
    sections = {key.value: (key, value) for key, value in pairs}
    edits = []
    for name, entries in additions.items():
        if not entries:
            continue
        if name not in sections:
            edits.append(_make_section_insertion(root, sections["reactions"][0], name, entries))
        elif isinstance(section := sections[name][1], yaml.ScalarNode):  # the section is empty
            edits.append((section.start_mark.index, section.end_mark.index, f" {_format_flow_value(entries)}"))
        elif section.flow_style:
            edits.append(_make_flow_edit(section, entries))
        else:
            edits.append(_make_block_edit(text, section, entries))
    for start, stop, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement.replace("\n", "\r\n" if "\r\n" in text else "\n") + text[stop:]
    return text


def _make_section_insertion(root: Any, next_key: Any, name: str, entries: Any) -> tuple[int, int, str]:
    """Return the edit `(start, stop, text)` that inserts the section `name` before `next_key`."""
    is_sequence, column = isinstance(root, yaml.SequenceNode), next_key.start_mark.column
    separator = ", " if root.flow_style else "\n" + ("- " if is_sequence else "").rjust(column)
    return next_key.start_mark.index, next_key.start_mark.index, f"{name}: {_format_flow_value(entries)}{separator}"


def _make_flow_edit(section: Any, entries: Any) -> tuple[int, int, str]:
    if not section.value:
        return section.start_mark.index, section.end_mark.index, _format_flow_value(entries)
    last = section.value[-1]
    end = (last[1] if type(last) is tuple else last).end_mark.index
    return end, end, f", {_format_flow_value(entries)[1:-1]}"


def _make_block_edit(text: str, section: Any, entries: Any) -> tuple[int, int, str]:
    if isinstance(section, yaml.MappingNode):
        indent = " " * section.value[0][0].start_mark.column
        lines = [indent + line.removeprefix("- ") for line in _iter_block_lines(entries, "")]
    else:
        dash = text.rindex("-", 0, section.value[0].start_mark.index)
        lines = list(_iter_block_lines(entries, " " * (dash - text.rindex("\n", 0, dash) - 1)))
    end = section.end_mark.index  # where the next section starts, or the text ends
    start = text.rfind("\n", 0, end) + 1
    if text[start:end].strip():  # the last line has no line break
        return end, end, "\n" + "\n".join(lines) + "\n"
    return start, start, "\n".join(lines) + "\n"


def _iter_block_lines(collection: dict[str, Any] | list[Any], indent: str) -> Iterator[str]:
    labels = [f" {_format_key(key)}:" for key in collection] if isinstance(collection, dict) else [""] * len(collection)
    values = collection.values() if isinstance(collection, dict) else collection
    for label, value in zip(labels, values, strict=True):
        if value and isinstance(value, dict | list):
            yield f"{indent}-{label}{' !!omap' if isinstance(value, dict) else ''}"
            yield from _iter_block_lines(value, indent + "  ")
        else:
            yield f"{indent}-{label} {_format_flow_value(value)}"


def _format_key(key: str) -> str:
    is_plain_scalar = key.isascii() and key.isidentifier() and key.lower() not in _RESERVED_WORDS
    return key if is_plain_scalar else _format_flow_value(key)


def _format_flow_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_format_key(key)}: {_format_flow_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_flow_value, value))}]"
    if isinstance(value, str):
        escaped = json.dumps(value, ensure_ascii=False)
        return (
            escaped
            if escaped.isprintable()
            else "".join(character if character.isprintable() else f"\\U{ord(character):08x}" for character in escaped)
        )
    if math.isinf(value):
        return ".inf" if value > 0 else "-.inf"
    text = str(value)
    return text.replace("e", ".0e") if "." not in text else text  # YAML 1.1 parses 1e-06 as a string

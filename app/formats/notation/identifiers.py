"""Escapes ids for SBML, normalises them on reading, and makes them unique."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, count

from models.chemistry.id_normalisation import ESCAPE_WORDS, unescape_sbml_id

MAX_ID_LENGTH = 235  # cobra's solver allows 255 characters, and cobra appends a suffix
_UNSAFE_CHARACTER = re.compile(r"[^A-Za-z0-9_]")


def escape_sbml_id(text: str, use_named_escapes: bool = False) -> str:
    """Escape characters that are invalid in an SBML id: `-` becomes `__45__`, or `_DASH_` if `use_named_escapes`.

    cobra decodes the numeric escapes, and its solver rejects long names and names with spaces, so `text` is truncated
    and spaces always become `_SPACE_`.
    """
    text = "".join(character if character.isprintable() else " " for character in text)
    text = text[: MAX_ID_LENGTH - len("SPACE_") * min(text.count(" "), 30)]
    named_escapes = {
        character: f"_{name}_" for name, character in ESCAPE_WORDS.items() if use_named_escapes or character == " "
    }
    escaped = _UNSAFE_CHARACTER.sub(lambda match: named_escapes.get(match[0], f"__{ord(match[0])}__"), text)
    if unescape_sbml_id(escaped) == text:
        return escaped
    # Underscores in `text` would be decoded as part of an escape, so escape them too.
    return re.sub("[^A-Za-z0-9]", lambda match: "_SPACE_" if match[0] == " " else f"__{ord(match[0])}__", text)


def normalise_sbml_ids(sbml_ids: Sequence[str], prefix: str) -> list[str]:
    """Remove `prefix` and decode escapes in each of `sbml_ids`. Ids that would then collide are left unchanged."""
    normalised_ids = [unescape_sbml_id(original.removeprefix(prefix)) or original for original in sbml_ids]
    counts = Counter(variant for pair in set(zip(sbml_ids, normalised_ids, strict=True)) for variant in set(pair))
    return [
        normalised if counts[normalised] == 1 else original
        for original, normalised in zip(sbml_ids, normalised_ids, strict=True)
    ]


def normalise_compartment(compartment: str) -> str:
    return unescape_sbml_id(compartment.removeprefix("C_")) or compartment


def reserve_unique_id(preferred_id: str, used_ids: set[str]) -> str:
    """Return `preferred_id`, with a numeric suffix if it is in `used_ids`, and add the result to `used_ids`."""
    suffixes = chain(range(2, 10), count(len(used_ids)))  # skipping ahead avoids quadratic time for many duplicates
    suffixed_ids = (f"{preferred_id}_{suffix}" for suffix in suffixes)
    unique_id = preferred_id if preferred_id not in used_ids else next(id for id in suffixed_ids if id not in used_ids)
    used_ids.add(unique_id)
    return unique_id

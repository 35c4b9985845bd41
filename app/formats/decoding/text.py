"""Decode bytes to text."""

import re

from app.formats.ambiguity import build_ambiguity_error
from app.formats.decoding.unsupported import raise_unsupported_format
from app.formats.messages import quote_value
from models.core.errors import InvalidInputError

# chardet cannot distinguish these code pages in a list of names, so its ranking of them is not trusted.
_LATIN_ENCODINGS = ["cp1250", "cp1252", "cp1254"]
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1251", "cp1253", "cp1257", "mac-roman", "gb18030", "cp932", "cp949"),
    *_LATIN_ENCODINGS,
]


def decode_text(content: bytes, encoding: str | None) -> str:
    """Decode `content` with `encoding`, which is detected if None."""
    return decode_with_encoding(content, encoding)[0]


def decode_with_encoding(content: bytes, encoding: str | None) -> tuple[str, str]:
    """Return the decoded text and the name of the encoding used."""
    encoding = encoding or _detect_encoding(content)
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
        text.encode()  # some codecs produce lone surrogates, which can't be serialised later
    except (LookupError, ValueError) as error:
        raise InvalidInputError(f"The `encoding` {quote_value(encoding)} is unknown or wrong: {error}.") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InvalidInputError(f"Line {line} contains a control character, the NUL byte. The file may be damaged.")
    return text, encoding


def _detect_encoding(content: bytes) -> str:
    """Return chardet's best match. Raise `AmbiguousInputError` if another candidate gives different text."""
    import chardet  # slow to import, and XML does not need it

    matches = chardet.detect_all(
        content, True, max_bytes=len(content) or 1, compat_names=False, include_encodings=_ENCODINGS
    )
    best, *others = (match["encoding"] or "" for match in matches)
    if not best:
        raise_unsupported_format("binary data")
    candidates = [best, *(name for name in others if name in _LATIN_ENCODINGS)]
    for word in re.finditer(rb"[^\s,;]+", content) if candidates[1:] else ():
        texts = {} if word[0].isascii() else {name: word[0].decode(name, "replace") for name in candidates}
        if len(set(texts.values())) > 1:
            labels = {name: f"{name}: {quote_value(text)}" for name, text in texts.items()}
            message = f"The encoding is ambiguous ({', '.join(labels.values())}). Set `encoding`, or save it as UTF-8."
            raise build_ambiguity_error(message, "encoding", labels)
    return {"ascii": "utf-8", "utf-8-sig": "utf-8"}.get(best, best)

"""JSON parsing within the size limits, and type checks of parsed JSON and YAML values."""

import math
import sys
from datetime import UTC, datetime
from typing import Any, NoReturn

import numpy as np
from pydantic_core import from_json

from app.formats.messages import quote_value
from app.formats.options import ReadLimits
from models.core.errors import InvalidInputError

NUMBER_TYPES = {int, float}  # compared with `type`, because bool is a subclass of int


def raise_type_mismatch(path: str, expected: str, value: object) -> NoReturn:
    """Raise `InvalidInputError` stating that `value`, at `path`, is not of the `expected` type."""
    actual = {dict: "an object", list: "a list", type(None): "null or missing"}.get(type(value)) or quote_value(value)
    raise InvalidInputError(f"{path} must be {expected}, but is {actual}.", path=path)


def require_id(value: Any, path: str) -> str:
    if type(value) is str and value:
        return value
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return str(int(value) if value == int(value) else value)
    raise_type_mismatch(path, "an id (a number, or text that is not empty)", value)


def require_text(value: Any, path: str) -> str | None:
    if value is None or type(value) is str:
        return value
    return str(value) if type(value) in NUMBER_TYPES else raise_type_mismatch(path, "text", value)


def is_number(value: Any) -> bool:
    return type(value) in NUMBER_TYPES and abs(value) <= sys.float_info.max


def require_number(value: Any, path: str) -> float:
    return float(value) if is_number(value) else raise_type_mismatch(path, "a finite number", value)


def require_bool(value: Any, path: str) -> bool:
    return bool(value) if value is None or type(value) is bool else raise_type_mismatch(path, "true or false", value)


def require_list(value: Any, path: str) -> list[Any]:
    return value if type(value) is list else raise_type_mismatch(path, "a list", value)


def require_object(value: Any, path: str) -> dict[str, Any]:
    return value if type(value) is dict else raise_type_mismatch(path, "an object", value)


def parse_time(value: Any) -> tuple[float, bool] | None:
    """Return `(time, is_date)` for a number or an ISO 8601 date, or else None. Dates become Unix timestamps."""
    if type(value) is not str:
        return (float(value), False) if is_number(value) else None
    try:
        return parse_time(float(value))
    except ValueError:
        pass
    try:
        parsed = datetime.fromisoformat(f"{value}-01" if len(value) == 7 else value.replace("/", "-"))
    except ValueError:
        return None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp(), True


def format_time(seconds: float, is_date: bool) -> str | float:
    """Format `seconds` as an ISO 8601 date if `is_date`, or else as a number."""
    if is_date:
        try:
            return datetime.fromtimestamp(seconds, UTC).isoformat().removesuffix("T00:00:00+00:00")
        except ValueError, OverflowError, OSError:  # outside the range of datetime
            pass
    return simplify_number(seconds)


def simplify_number(number: float) -> float:
    """Return a whole `number` as an int, so that 2.0 is written as 2."""
    return int(number) if abs(number) < 1e15 and number == int(number) else number


_NON_STRUCTURAL_BYTES = bytes(set(range(256)) - set(b'"[]{}'))


def parse_json(text: str, limits: ReadLimits) -> Any:
    """Parse `text` as one JSON value, or as JSON Lines into a list of values."""
    content = text.encode()
    _check_structure(content, limits)
    try:
        return from_json(content)
    except ValueError as error:
        if "trailing characters" in str(error):
            try:
                return [from_json(line) for line in content.splitlines() if line.strip()]
            except ValueError:
                pass
        truncation_hint = " It seems to be truncated." if "EOF" in str(error) else ""
        raise InvalidInputError(f"The JSON is malformed: {error}.{truncation_hint}") from None


def _check_structure(content: bytes, limits: ReadLimits) -> None:
    """Check the depth and hyperedge limits from the brackets alone, before the parser allocates memory."""
    structure = content.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NON_STRUCTURAL_BYTES)
    tokens = np.frombuffer(structure.replace(b'""', b""), np.uint8)
    is_quote = tokens == ord('"')
    brackets = tokens[~(is_quote | np.logical_xor.accumulate(is_quote))]
    depth_deltas = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    depths = depth_deltas.cumsum(dtype=np.int32)
    limits.check_limit("json_depth", int(depths.max(initial=0)), "The JSON is nested too deeply")
    is_hyperedge_start = (brackets == ord("[")) & (depths == (3 if structure.startswith(b"{") else 2))
    limits.check_limit("hyperedges", int(is_hyperedge_start.sum()), "There are too many hyperedges")

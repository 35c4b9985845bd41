"""Format errors for the command line, with flags instead of API option names."""

import shlex
from collections.abc import Mapping

from hyperfill.cli.options import get_flag_names
from hyperfill.client.errors import AmbiguousFileError, HyperfillError, OptionError, RefusedError, UnreachableError
from hyperfill.client.stored_resources import UnmetConditionsError

_EXIT_CODES: dict[type, int] = {
    OptionError: 2,  # as for typer's usage errors
    UnreachableError: 3,
    UnmetConditionsError: 4,
}
_BOOLEAN_OPTIONS = ("header", "day_first", "typed", "single_nodes")
_COMMAND_FLAGS = {"insist": "--insist", "force": "--force", "types": "--type", "among": "--among"}
_ADVICE_BY_CODE = {
    "hypergraph_in_use": "--force deletes it anyway.",
    "no_model": "`hyperfill train` trains one.",
    "not_found": "`hyperfill list` shows what is stored.",
}
"""Stands in for the advice in a problem's `detail`, which names API routes."""


def get_exit_code(error: Exception) -> int:
    return _EXIT_CODES.get(type(error), 1)


def describe_error(error: HyperfillError | OSError) -> str:
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
    if not isinstance(error, RefusedError):
        return replace_names_with_flags(str(error))
    text = _describe_problem(error)
    if isinstance(error, AmbiguousFileError):
        text += _format_disambiguation_options(error)
    return f"{error.filename}: {text}" if error.filename else text


def replace_names_with_flags(text: str) -> str:
    """Replace each option name in backticks, which is the API's markup for one, with its flag."""
    for name, flag in (get_flag_names() | _COMMAND_FLAGS).items():
        text = text.replace(f"`{name}`", flag).replace(f"`{name}=false`", flag.replace("--", "--no-"))
    return text


def _describe_problem(error: RefusedError) -> str:
    """Return the problem's `detail` with flags if it names options, and otherwise its `message` for end users."""
    text = replace_names_with_flags(error.detail)
    match error.problem.get("place"):
        case [str(name)] | ["training", str(name)] if flag := (get_flag_names() | _COMMAND_FLAGS).get(name):
            text = text.replace(f"{'.'.join(error.problem['place'])}:", f"{flag}:", 1)
    if text == error.detail and error.status != 401:  # the client words that error itself
        text = error.problem.get("message", text)
    return f"{text} {_ADVICE_BY_CODE.get(error.code, '')}".rstrip()


def format_arguments(options: Mapping[str, str]) -> str:
    """Format read `options` as command-line arguments."""
    flag_by_name = get_flag_names()

    def format_argument(name: str, value: str) -> str:
        flag = flag_by_name.get(name, name)
        if name not in _BOOLEAN_OPTIONS:
            return f"{flag} {shlex.quote(value)}"
        return flag if value == "true" else flag.replace("--", "--no-")

    return " ".join(format_argument(name, value) for name, value in options.items())


def _format_disambiguation_options(error: AmbiguousFileError) -> str:
    if error.readings:
        return "".join(f" {reading['label']}: {format_arguments(reading['options'])}." for reading in error.readings)
    choices = [
        " | ".join(format_arguments({name: value}) for value in values) for name, values in error.choices.items()
    ]
    return f" Options: {'; '.join(choices)}" if choices else ""

"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, is_typeddict

import typer

from hyperfill.client.errors import HyperfillError
from hyperfill.client.files import check_writable, infer_file_format
from hyperfill.client.options import DraftOptions, FileFormat, select_set_options

DisplayFormat = Literal["table", "csv", "json"]


def make_option(help: str, *names: str, metavar: str | None = None, **settings: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, **settings)


def make_argument(metavar: str, help: str, **settings: Any) -> Any:
    return typer.Argument(metavar=metavar, help=help, show_default=False, **settings)


UrlOption = Annotated[
    str, make_option("The service. Its key goes in HYPERFILL_API_KEY.", envvar="HYPERFILL_URL", metavar="URL")
]
DisplayFormatOption = Annotated[
    DisplayFormat | None, make_option("By default a table on a terminal, and CSV or JSON in a pipe.", "--format")
]
PortOption = Annotated[int, make_option("The port to listen on.", min=0, max=65535, metavar="N")]
ExplainOption = Annotated[bool, make_option("Add the evidence for each result.", "--explain")]
WaitOption = Annotated[bool, make_option("Wait until training ends. Ctrl-C then cancels it.")]
HypergraphArgument = Annotated[str, make_argument("HYPERGRAPH", "Its name or id, or the start of either.")]
SourceArgument = Annotated[
    str, make_argument("SOURCE", "A model's name or id, or a hypergraph's for its default model.")
]
ApplyMediumOption = Annotated[
    str | None, make_option("Write the model with this condition's medium, not the draft's.", metavar="CONDITION")
]
OutputPathOption = Annotated[
    Path | None, make_option("The file to write. Its suffix sets the format.", "-o", "--output")
]
OutputFormatOption = Annotated[
    FileFormat | None, make_option("Of the written file, instead of its suffix's.", "--output-format")
]


def check_output_path(path: Path, file_format: FileFormat | None = None) -> FileFormat:
    """Check that `path` is writable, and return its file format. Call it before any long work, to fail early."""
    try:
        check_writable(path)
        return file_format or infer_file_format(path)
    except HyperfillError as error:
        raise typer.BadParameter(str(error), param_hint="--output") from None


def get_flag_names() -> dict[str, str]:
    """Map each keyword argument of the Python client to its command-line flag."""
    return {
        name: f"--{parameter.name.replace('_', '-')}" for name, parameter in _build_parameters(DraftOptions).items()
    }


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Expose each key of a TypedDict parameter of `command` as a Typer option.

    The wrapper passes the options that are set back to `command` as one dict per parameter.
    """
    parameters = inspect.signature(command).parameters.values()
    groups = {
        parameter.name: _build_parameters(parameter.annotation)
        for parameter in parameters
        if is_typeddict(parameter.annotation)
    }
    flat_parameters = [parameter for parameter in parameters if parameter.name not in groups]
    flat_parameters += [parameter for group in groups.values() for parameter in group.values()]

    @wraps(command)
    def call_command(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = select_set_options({key: values.pop(parameter.name) for key, parameter in group.items()})
        command(**values)

    vars(call_command)["__signature__"] = inspect.Signature(
        [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat_parameters]
    )
    call_command.__annotations__ = {parameter.name: parameter.annotation for parameter in flat_parameters}
    return call_command


def _build_parameters(group: type) -> dict[str, inspect.Parameter]:
    parameters = {}
    for name, annotation in group.__annotations__.items():
        if hasattr(annotation, "__metadata__"):
            value_type, option_help = get_args(annotation)
            option_annotation: Any = Annotated[
                (option_help.cli_type or value_type) | None, make_option(option_help.text, metavar=option_help.metavar)
            ]
            parameters[name] = inspect.Parameter(
                option_help.flag or name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option_annotation
            )
    return parameters

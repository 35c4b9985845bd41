"""Commands that upload, train, extend, export and pin stored resources."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from hyperfill.cli import arguments, fill_reports, reports
from hyperfill.cli.arguments import read_with_prompts, resolve_input
from hyperfill.cli.errors import describe_error
from hyperfill.cli.options import (
    DisplayFormatOption,
    HypergraphArgument,
    OutputFormatOption,
    OutputPathOption,
    SourceArgument,
    UrlOption,
    WaitOption,
    check_output_path,
    make_argument,
    make_option,
)
from hyperfill.cli.terminal import print_notice, resolve_display_format, write_bytes, write_results
from hyperfill.client.errors import HyperfillError, UnsafeAdditionError
from hyperfill.client.files import MODEL_SUFFIX, write_file
from hyperfill.client.options import FileFormat, ReadOptions, TrainingOptions
from hyperfill.client.service import DEFAULT_URL, connect
from hyperfill_shared.rows import build_addition_row


def accept_suggestions(
    source: SourceArgument,
    ids: Annotated[list[str], make_argument("ID", "From the list that `suggest` gives.")],
    output: OutputPathOption = None,
    output_format: OutputFormatOption = None,
    name: Annotated[str | None, make_option("Of the new hypergraph.", metavar="TEXT")] = None,
    insist: Annotated[bool, make_option("Add them even if they fail the checks.", "--insist")] = False,
    dry_run: Annotated[bool, make_option("Show the checks' verdict, and store nothing.", "--dry-run")] = False,
    display_format: DisplayFormatOption = None,
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Store a hypergraph plus chosen suggestions as a new one.

    Reactions that would make energy or mass from nothing are rejected, and the cycle is shown.
    """
    if output:
        check_output_path(output, output_format)
    service = connect(url)
    model = service.model(arguments.resolve_source(service, source).suggest(1).answer["model"])
    is_table = resolve_display_format(display_format, "json") == "table"
    if dry_run:
        verdict = model.review(ids)
        fill_reports.print_verdict(verdict, stderr=not is_table)
        if not is_table:
            write_results(
                display_format or "json",
                verdict,
                list(map(build_addition_row, verdict["added"])),
                fill_reports.ADDED_LAYOUT,
            )
        return
    try:
        filled = model.accept(ids, name=name, insist=insist)
    except UnsafeAdditionError as error:
        fill_reports.print_verdict(error.verdict, stderr=True)
        rejected_ids = ", ".join(rejection["id"] for rejection in error.verdict["refused"])
        raise HyperfillError(f"Nothing was stored. Leave out {rejected_ids}, or add --insist.") from None
    if output:
        filled.save(output, output_format)
    if filled.info.get("verdict"):
        fill_reports.print_verdict(filled.info["verdict"], stderr=not is_table)
    reports.write_hypergraph(display_format, filled.info)


_FileArgument = Annotated[
    Path, make_argument("FILE", "A metabolic model, a table, a bibliography or a list. - is standard input.")
]


def upload_file(
    file: _FileArgument,
    reading: ReadOptions,
    training: TrainingOptions,
    name: Annotated[
        str | None, make_option("By default the name in the file, or the file's own.", metavar="TEXT")
    ] = None,
    node_table: Annotated[Path | None, make_option("A table of the nodes' attributes and features.")] = None,
    train: Annotated[bool, make_option("A pool needs no training.")] = True,
    dry_run: Annotated[bool, make_option("Show how the file would be read, and store nothing.", "--dry-run")] = False,
    wait: WaitOption = True,
    display_format: DisplayFormatOption = None,
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Store a file and train a model on it.

    A .hyperfill file, which `download` writes, is stored as the ready model that it contains.
    """
    service = connect(url)
    if file.name.lower().endswith(MODEL_SUFFIX) and not dry_run:
        reports.write_model(display_format, service.upload_model(file, name=name).info)
        return
    data, table = resolve_input(file), node_table and resolve_input(node_table)
    if dry_run:
        preview = read_with_prompts(partial(service.preview, data, name=name, node_table=table), reading)
        reports.write_hypergraph(display_format, preview)
        return
    request = service.training_request(training) if train else {}  # validate before storing anything
    hypergraph = read_with_prompts(partial(service.upload, data, name=name, node_table=table), reading)
    info, is_table = hypergraph.info, resolve_display_format(display_format, "json") == "table"
    if is_table:
        reports.print_hypergraph(info)
    elif info["untrainable"] and train:
        print_notice(info["untrainable"])
    if train and not info["untrainable"]:
        try:
            info["model"] = hypergraph.train_with(request, wait).info
        except HyperfillError as error:
            raise HyperfillError(f"Stored as {hypergraph.id}, but with no model. {describe_error(error)}") from None
    if not is_table:
        reports.write_hypergraph(display_format, info)
    elif info["model"]:
        reports.print_model(info["model"])


def extend_hypergraph(
    hypergraph: HypergraphArgument,
    file: _FileArgument,
    reading: ReadOptions,
    name: Annotated[str | None, make_option("Of the new hypergraph.", metavar="TEXT")] = None,
    train: Annotated[bool, make_option("Train it with the settings of HYPERGRAPH's newest model.")] = True,
    wait: WaitOption = True,
    display_format: DisplayFormatOption = None,
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Store a hypergraph plus a file's hyperedges as a new one, and train it alike."""
    parent = arguments.resolve_hypergraph(connect(url), hypergraph)
    child = read_with_prompts(partial(parent.extend, resolve_input(file), name=name, train=train, wait=wait), reading)
    reports.write_hypergraph(display_format, child.info)
    if resolve_display_format(display_format, "json") == "table" and child.info["model"]:
        reports.print_model(child.info["model"])


def train_model(
    hypergraph: HypergraphArgument,
    training: TrainingOptions,
    name: Annotated[str | None, make_option("Of the model.", metavar="TEXT")] = None,
    wait: WaitOption = True,
    display_format: DisplayFormatOption = None,
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Train a model on a stored hypergraph."""
    model = arguments.resolve_hypergraph(connect(url), hypergraph).train(name=name, wait=wait, **training)
    reports.write_model(display_format, model.info)


def export_hypergraph(
    hypergraph: HypergraphArgument,
    output: OutputPathOption = None,
    file_format: Annotated[
        FileFormat | None, make_option("By default from the file's suffix, or json.", "--format")
    ] = None,
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Write a stored hypergraph to a file or to standard output."""
    if output:
        check_output_path(output, file_format)
        arguments.resolve_hypergraph(connect(url), hypergraph).save(output, file_format)
    else:
        write_bytes(arguments.resolve_hypergraph(connect(url), hypergraph).export(file_format or "json"))


def download_model(
    source: SourceArgument,
    output: Annotated[Path, make_option(f"The file to write. End it with {MODEL_SUFFIX}.", "-o", "--output")],
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Write a trained model as one file, which `upload` takes on any installation.

    The file contains the model's hypergraph too.
    """
    if not output.name.lower().endswith(MODEL_SUFFIX):
        raise typer.BadParameter(
            f"the file name must end with {MODEL_SUFFIX}, so that `upload` recognises it.", param_hint="--output"
        )
    model = arguments.resolve_model(connect(url), source)
    model.save(output)
    print_notice(f"Wrote model {model.label} to {output}.")


def download_split(
    source: SourceArgument,
    output: Annotated[
        Path | None, make_option("A .csv or .json file. By default standard output.", "-o", "--output")
    ] = None,
    file_format: Annotated[
        Literal["csv", "json"] | None, make_option("By default from the file's suffix, or csv.", "--format")
    ] = None,
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Write a model's evaluation split: its held-out hyperedges and negatives, with their scores."""
    inferred_format = check_output_path(output, file_format) if output else file_format or "csv"
    if inferred_format not in ("csv", "json"):
        raise typer.BadParameter("the file name must end with .csv or .json.", param_hint="--output")
    content = arguments.resolve_model(connect(url), source).export_split("csv" if inferred_format == "csv" else "json")
    if output:
        write_file(output, content)
    else:
        write_bytes(content)


def pin_model(
    model: Annotated[str, make_argument("MODEL", "Its name or id, or the start of either.")],
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Make a model its hypergraph's default, instead of the newest one."""
    pinned = arguments.resolve_model(connect(url), model)
    print_notice(f"Model {pinned.label} is now the default of {pinned.hypergraph.pin_model(pinned).label}.")


def unpin_model(hypergraph: HypergraphArgument, url: UrlOption = DEFAULT_URL) -> None:
    """Let a hypergraph's newest model be its default again."""
    unpinned = arguments.resolve_hypergraph(connect(url), hypergraph).pin_model(None)
    print_notice(f"{unpinned.label} now uses its newest model.")

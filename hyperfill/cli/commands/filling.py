"""The `fill` command, which uploads drafts, fills them and writes the results."""

from pathlib import Path
from typing import Annotated

from hyperfill.cli import batches, fill_reports, reports
from hyperfill.cli.arguments import read_with_prompts, resolve_input
from hyperfill.cli.options import (
    ApplyMediumOption,
    DisplayFormatOption,
    OutputFormatOption,
    check_output_path,
    make_argument,
    make_option,
)
from hyperfill.cli.terminal import print_notice
from hyperfill.client.errors import HyperfillError
from hyperfill.client.fill_request import DraftFillRequest
from hyperfill.client.local_server import open_fill_service
from hyperfill.client.options import DraftOptions, ReadOptions, select_set_options
from hyperfill.client.service import licence_log
from hyperfill.client.stored_resources import UnmetConditionsError, format_headline


def fill_drafts(
    drafts: Annotated[
        list[str], make_argument("DRAFT", "Files, directories of them, or with --url stored hypergraphs.")
    ],
    options: DraftOptions,
    output: Annotated[
        str,
        make_option(
            "The filled model: .xml, .json or .yml. For many drafts, a directory.", "-o", "--output", metavar="PATH"
        ),
    ],
    output_format: OutputFormatOption = None,
    apply_medium: ApplyMediumOption = None,
    jobs: Annotated[
        int | None, make_option("Drafts at once. By default one for each core.", min=1, metavar="N")
    ] = None,
    quiet: Annotated[
        bool, make_option("Print only errors, export warnings and what --format requests.", "-q", "--quiet")
    ] = False,
    display_format: DisplayFormatOption = None,
    url: Annotated[
        str | None, make_option("By default a private service.", envvar="HYPERFILL_URL", metavar="URL")
    ] = None,
) -> None:
    """Fill the gaps of draft models, so that they grow.

    This adds the reactions that growth needs, and lists other probable ones as leads. No addition may make energy or
    mass from nothing. If a medium is not met, or no positive row of a growth table is, the partial result is written
    and the exit code is 4.

    Without --pool and --references, the reactions come from BiGG's catalogue, which is for non-commercial use only. The
    options about reading apply to the drafts.
    """
    licence_log.disabled = quiet
    if len(drafts) > 1 or output.endswith("/") or Path(output).is_dir() or Path(drafts[0]).is_dir():
        settings = batches.BatchSettings(Path(output), output_format, apply_medium, jobs, quiet, display_format, url)
        batches.fill_batch(drafts, options, settings)
        return
    file_format = check_output_path(Path(output), output_format)
    path = Path(drafts[0])
    is_stored = url and not path.exists() and str(path) != "-"
    data = drafts[0] if is_stored else resolve_input(path)
    with open_fill_service(url, options, progress=not quiet) as service:
        request = DraftFillRequest(service, options)
        draft = read_with_prompts(
            lambda **read_options: service.as_stored(data, read_options), select_set_options(options, ReadOptions)
        )
        if not quiet:
            print_notice(format_headline(draft.info))
        if file_format in ("sbml", "cobra", "yaml") and not draft.directed:
            raise HyperfillError(
                "The output format supports only reactions, but the draft is undirected. End --output with .json."
            )
        fill = batches.fill_to_file(draft, request, Path(output), output_format, apply_medium)
        if not quiet:
            reports.print_training_reports(service.http.get(f"/models/{fill.info['model']}"), stderr=True)
    if not quiet:
        fill_reports.write_fill(display_format, fill.info)
    elif display_format:
        fill_reports.write_additions(display_format, fill.info)
    try:
        fill.wait()
    except UnmetConditionsError as error:
        raise UnmetConditionsError(f"{error} Wrote the partial result to {output}.") from None
    if not quiet:
        print_notice(f"Wrote {output}. A score is no proof of function: check each addition.")

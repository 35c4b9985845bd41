"""Fill drafts and write the results to files, in parallel if there are several."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, cast

import typer

from hyperfill.cli import fill_reports
from hyperfill.cli.arguments import resolve_input
from hyperfill.cli.errors import describe_error
from hyperfill.cli.options import DisplayFormat, check_output_path
from hyperfill.cli.terminal import TableLayout, encode_csv, print_notice, write_results
from hyperfill.client.errors import HyperfillError, OptionError, UnreachableError
from hyperfill.client.files import FORMAT_BY_SUFFIX, get_format_suffix, list_files, write_file
from hyperfill.client.fill_request import DraftFillRequest
from hyperfill.client.local_server import open_fill_service
from hyperfill.client.options import DraftOptions, FileFormat, ReadOptions, select_set_options
from hyperfill.client.progress import show_progress
from hyperfill.client.service import licence_log
from hyperfill.client.stored_resources import Fill, Hypergraph, UnmetConditionsError, fetch_hypergraph
from hyperfill_shared.cpu import get_core_count
from hyperfill_shared.rows import ADDITION_COLUMNS, Row, build_addition_row

_SUMMARY_LAYOUT = TableLayout(
    [
        *("draft", "status", "output", "added", "added_for_growth", "passed_over", "conditions", "conditions_met"),
        *("growth_before", "growth_after", "seconds", "error"),
    ],
    {
        "Draft": ["draft"],
        "Before": ["growth_before"],
        "After": ["growth_after"],
        "Added": ["added"],
        "For growth": ["added_for_growth"],
        "Status": ["status", "error"],
    },
)
_REPORT_LAYOUTS = {
    "summary.csv": _SUMMARY_LAYOUT,
    "added.csv": TableLayout(["draft", *ADDITION_COLUMNS], {}),
    "growth.csv": TableLayout(["draft", *fill_reports.GROWTH_LAYOUT.columns], {}),
}
_SUFFIX_BY_FORMAT: dict[FileFormat, str] = {
    file_format: suffix for suffix, file_format in reversed(FORMAT_BY_SUFFIX.items())
} | {"cobra": ".json"}


class _DraftTask(NamedTuple):
    draft: str
    output: Path


class _DraftOutcome(NamedTuple):
    summary: Row
    added: Sequence[Row] = ()
    growth: Sequence[Row] = ()


class BatchSettings(NamedTuple):
    output_directory: Path
    file_format: FileFormat | None
    applied_medium: str | None
    job_count: int | None
    quiet: bool
    display_format: DisplayFormat | None
    url: str | None


def fill_to_file(
    draft: Hypergraph, request: DraftFillRequest, output: Path, file_format: FileFormat | None, condition: str | None
) -> Fill:
    """Fill `draft` and write the result, even a partial one, with the medium of `condition` if that is set."""
    fill = draft.fill_with(request, wait=False)
    names = [requested["name"] for requested in fill.info["settings"]["conditions"] if requested["name"]]
    if condition is not None and condition.casefold() not in map(str.casefold, names):
        draft.service.abandon(fill)
        raise OptionError(f"--apply-medium {condition!r} is not one of the named conditions {names[:10]}.")
    with suppress(UnmetConditionsError):
        fill.wait_or_cancel()
    fill.save(output, file_format, condition=condition)
    return fill


def fill_batch(drafts: list[str], options: DraftOptions, settings: BatchSettings) -> None:
    """Fill `drafts` in parallel, and write the models and CSV reports to the output directory."""
    output_directory = settings.output_directory
    tasks = _plan_tasks(drafts, output_directory, settings.file_format)
    outcomes = {task: _DraftOutcome({"draft": task.draft, "status": "unfinished"}) for task in tasks}
    with _open_fillers(options, settings, len(tasks)) as (executor, idle_fillers):
        output_directory.mkdir(parents=True, exist_ok=True)
        check_output_path(output_directory / "summary.csv")

        def run_task(task: _DraftTask) -> _DraftOutcome:
            filler = idle_fillers.get()
            try:
                return filler.fill_draft(task)
            finally:
                idle_fillers.put(filler)

        with show_progress(f"Filling {len(tasks):,} drafts", not settings.quiet) as update_progress:
            futures = {executor.submit(run_task, task): task for task in tasks}
            try:
                for finished_count, future in enumerate(as_completed(futures), 1):
                    outcomes[futures[future]] = outcome = future.result()
                    if not settings.quiet:
                        print_notice(f"{finished_count}/{len(tasks)} {_format_summary(outcome.summary)}")
                    update_progress(finished_count / len(tasks), None)
            finally:
                _write_reports(output_directory, list(outcomes.values()))
    rows = [outcome.summary for outcome in outcomes.values()]
    if settings.display_format or not settings.quiet:
        write_results(settings.display_format, rows, rows, _SUMMARY_LAYOUT)
    if not settings.quiet:
        print_notice(f"Wrote the models, {', '.join(_REPORT_LAYOUTS)} to {output_directory}.")
    counts, advice = Counter(row["status"] for row in rows), f"See {output_directory / 'summary.csv'} for the errors."
    if counts["failed"]:
        raise HyperfillError(f"{counts['failed']:,} of {len(rows):,} drafts failed. {advice}")
    if counts["not met"]:
        raise UnmetConditionsError(f"{counts['not met']:,} of {len(rows):,} drafts miss their conditions. {advice}")


class _Filler:
    """Fills drafts on one service. A private service runs one job at a time, so a batch starts one per job."""

    def __init__(self, options: DraftOptions, settings: BatchSettings, service_count: int) -> None:
        self._options, self._settings = options, settings
        self._cleanup_executor = ThreadPoolExecutor(1)  # a DELETE waits for cache leases to expire
        self._request: DraftFillRequest | None = None
        self._open_service = partial(
            open_fill_service, settings.url, options, service_count=service_count, progress=not settings.quiet
        )
        self.service = self._open_service()

    def close(self) -> None:
        self.service.close()
        self._cleanup_executor.shutdown(cancel_futures=True)

    def prepare_request(self) -> DraftFillRequest:
        self._request = self._request or DraftFillRequest(self.service, self._options)
        return self._request

    def fill_draft(self, task: _DraftTask) -> _DraftOutcome:
        request, start = self.prepare_request(), time.monotonic()
        try:
            fill = self._upload_and_fill(task, request)
        except (HyperfillError, OSError) as error:
            if isinstance(error, UnreachableError):
                if self._settings.url or self.service.interrupted.is_set():
                    raise
                self._restart_service()
            cause = describe_error(error).removeprefix(f"{task.draft}: ")
            return _DraftOutcome({"draft": task.draft, "status": "failed", "error": cause})
        label = {"draft": task.draft}
        return _DraftOutcome(
            label | _summarise_fill(fill) | {"output": str(task.output), "seconds": round(time.monotonic() - start, 1)},
            [label | build_addition_row(addition) for addition in fill.info["added"]],
            [label | row for row in fill.info["conditions"]],
        )

    def _upload_and_fill(self, task: _DraftTask, request: DraftFillRequest) -> Fill:
        settings = self._settings
        data = task.draft if settings.url else Path(task.draft)
        draft = self.service.as_stored(data, select_set_options(self._options, ReadOptions))
        try:
            return fill_to_file(draft, request, task.output, settings.file_format, settings.applied_medium)
        finally:
            if not settings.url:
                self._cleanup_executor.submit(self._delete_draft, draft)

    def _delete_draft(self, draft: Hypergraph) -> None:
        """Delete `draft` and its result from a private service, to bound its disk usage."""
        for fill in draft.service.http.get_all_pages("/fills", draft=draft.id):
            if fill["hypergraph"]:
                fetch_hypergraph(draft.service, fill["hypergraph"]).delete()
        draft.delete()

    def _restart_service(self) -> None:
        """Replace a private service that died, most likely for lack of memory, so that the other drafts continue."""
        self.service.close()
        self.service, self._request = self._open_service(), None


@contextmanager
def _open_fillers(
    options: DraftOptions, settings: BatchSettings, task_count: int
) -> Iterator[tuple[ThreadPoolExecutor, SimpleQueue[_Filler]]]:
    """Yield a thread pool and one filler per thread. On exit, running jobs are cancelled and other tasks dropped."""
    core_count = get_core_count()
    job_count = min(settings.job_count or core_count, task_count)
    options = cast(DraftOptions, {name: _buffer_pipes(value) for name, value in options.items()})
    with ExitStack() as stack:
        service_count = 1 if settings.url else min(job_count, core_count)
        fillers = [
            stack.enter_context(closing(_Filler(options, settings, service_count))) for _ in range(service_count)
        ]
        fillers[0].prepare_request()  # validates the options before any draft is read
        licence_log.disabled = True  # the first filler has logged it
        if settings.url:
            fillers *= job_count + 1  # one extra, so that no worker is idle while a file is read
        idle_fillers = SimpleQueue[_Filler]()
        for filler in fillers:
            idle_fillers.put(filler)
        executor = ThreadPoolExecutor(len(fillers))
        try:
            yield executor, idle_fillers
        finally:
            for filler in fillers:
                filler.service.interrupted.set()
            executor.shutdown(cancel_futures=True)


def _buffer_pipes(value: Any) -> Any:
    """Read an option's value into memory if it names a pipe, because each private service reads it again."""
    if isinstance(value, list):
        return [_buffer_pipes(item) for item in value]
    return resolve_input(Path(value)) if isinstance(value, str | Path) and Path(value).is_fifo() else value


def _plan_tasks(drafts: list[str], output_directory: Path, file_format: FileFormat | None) -> list[_DraftTask]:
    """Assign each draft an output path with the same file name. On a collision, prefix its parent directory's name."""
    if not output_directory.is_dir() and (output_directory.exists() or get_format_suffix(output_directory)):
        raise typer.BadParameter(
            f"several drafts need an output directory, but {output_directory} is a file name.", param_hint="--output"
        )
    paths = [path for draft in drafts for path in (list_files(Path(draft)) if Path(draft).is_dir() else [Path(draft)])]
    paths = list({path.resolve(): path for path in paths}.values())
    names = [_get_output_name(path, file_format) for path in paths]
    counts = Counter(name.casefold() for name in [*names, *_REPORT_LAYOUTS])
    used_names = set(_REPORT_LAYOUTS)
    tasks = []
    for path, name in zip(paths, names, strict=True):
        if counts[name.casefold()] > 1:
            name = f"{path.absolute().parent.name}-{name}"
        numbered_names = (f"{number}-{name}" for number in itertools.count(2))
        name = next(
            candidate_name
            for candidate_name in itertools.chain([name], numbered_names)
            if candidate_name.casefold() not in used_names
        )
        used_names.add(name.casefold())
        tasks.append(_DraftTask(str(path), output_directory / name))
    output_paths = {(output_directory / name).resolve() for name in _REPORT_LAYOUTS} | {
        task.output.resolve() for task in tasks
    }
    if overwritten := [path for path in paths if path.resolve() in output_paths]:
        raise typer.BadParameter(
            f"{overwritten[0]} would be overwritten. Choose another directory.", param_hint="--output"
        )
    return tasks


def _get_output_name(draft: Path, file_format: FileFormat | None) -> str:
    """Return the output file name. A draft in a table or a read-only format is written as SBML by default."""
    suffix = get_format_suffix(draft)
    if file_format is None and suffix not in (None, ".csv"):
        return draft.name
    stem = draft.stem if draft.suffix.lower() == ".gz" else draft.name
    stem = stem[: -len(suffix)] if suffix else Path(stem).stem
    return stem + _SUFFIX_BY_FORMAT[file_format or "sbml"]


def _summarise_fill(fill: Fill) -> Row:
    try:
        fill.wait()
        status = {"status": "filled"}
    except UnmetConditionsError as error:
        status = {"status": "not met", "error": describe_error(error)}
    conditions, added = fill.info["conditions"], fill.info["added"]
    return status | {
        "added": len(added),
        "added_for_growth": sum(addition["reason"] in ("growth", "exchange") for addition in added),
        "passed_over": len(fill.info["passed_over"]),
        "conditions": len(conditions),
        "conditions_met": sum(condition["met"] for condition in conditions),
        "growth_before": conditions[0]["before"] if conditions else None,
        "growth_after": conditions[0]["after"] if conditions else None,
    }


def _format_summary(summary: Row) -> str:
    if summary["status"] == "failed":
        return f"{summary['draft']} failed: {summary['error']}"
    text = f"{summary['draft']}: {summary['added']:,} added"
    if summary["conditions"]:
        before, after = (fill_reports.format_growth_rate(summary[key]) for key in ("growth_before", "growth_after"))
        text += f", growth from {before} to {after}"
    if unmet_count := summary["conditions"] - summary["conditions_met"]:
        text += f", {unmet_count:,} of {summary['conditions']:,} conditions NOT met"
    return text


def _write_reports(output_directory: Path, outcomes: list[_DraftOutcome]) -> None:
    contents = (
        [outcome.summary for outcome in outcomes],
        [row for outcome in outcomes for row in outcome.added],
        [row for outcome in outcomes for row in outcome.growth],
    )
    for (name, layout), rows in zip(_REPORT_LAYOUTS.items(), contents, strict=True):
        write_file(output_directory / name, encode_csv(rows, layout))

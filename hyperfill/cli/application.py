"""Register the commands, and convert every failure to a one-line message and an exit code."""

import logging
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, NoReturn

import typer

from hyperfill.cli.commands import demo, filling, listing, predictions, resources, serving
from hyperfill.cli.errors import describe_error, get_exit_code
from hyperfill.cli.options import expand_option_groups
from hyperfill.cli.terminal import print_notice
from hyperfill.client.errors import HyperfillError
from hyperfill.client.progress import replace_control_characters

_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
_COMMANDS: dict[str, Callable[..., None]] = {
    "fill": filling.fill_drafts,
    "upload": resources.upload_file,
    "extend": resources.extend_hypergraph,
    "train": resources.train_model,
    "list": listing.list_resources,
    "show": listing.show_resource,
    "score": predictions.score_candidates,
    "direction": predictions.predict_directions,
    "suggest": predictions.suggest_hyperedges,
    "complete": predictions.complete_sets,
    "accept": resources.accept_suggestions,
    "export": resources.export_hypergraph,
    "download": resources.download_model,
    "split": resources.download_split,
    "pin": resources.pin_model,
    "unpin": resources.unpin_model,
    "rename": listing.rename_resource,
    "delete": listing.delete_resources,
    "methods": listing.list_methods,
    "catalogue": listing.show_catalogue,
    "serve": serving.run_server,
    "worker": serving.run_worker,
    "demo": demo.run_demo,
}


def build_application(command_name: str | None) -> typer.Typer:
    """Register `command_name` alone if it is a command, since building every command is slow. Else register all."""
    application = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    application.callback(invoke_without_command=True)(handle_root_options)
    for name in [command_name] if command_name in _COMMANDS else _COMMANDS:
        application.command(name)(expand_option_groups(_COMMANDS[name]))
    return application


def handle_root_options(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """Finds the missing hyperedges of a hypergraph.

    `fill` and `demo` need nothing else. The other commands call a running service: start one with `serve`.
    """
    if version:
        from importlib import metadata

        print(f"hyperfill {metadata.version('hyperfill')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


class _StderrLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_notice(record.getMessage())


def main() -> NoReturn:
    logging.getLogger("hyperfill").handlers = [_StderrLogHandler()]
    for signal_number in _STOP_SIGNALS:
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # as SIGHUP is under nohup
            signal.signal(signal_number, _handle_stop_signal)
    application = build_application(next(iter(sys.argv[1:]), None))
    try:
        sys.exit(application(prog_name="hyperfill", standalone_mode=False))
    except typer.TyperException as error:
        _exit_with_error(f"{error.format_message()} See --help.", error.exit_code)
    except (HyperfillError, OSError) as error:
        _exit_with_error(describe_error(error), get_exit_code(error))


def _handle_stop_signal(signal_number: int, _: object) -> NoReturn:
    """Raise SystemExit so that cleanup runs, as on Ctrl-C.

    A closed terminal sends SIGHUP twice, so ignore further signals, which would interrupt the cleanup.
    """
    signal.signal(signal_number, signal.SIG_IGN)
    sys.exit(128 + signal_number)


def _exit_with_error(message: str, code: int) -> NoReturn:
    with suppress(OSError):  # the terminal may be closed
        print(f"hyperfill: {replace_control_characters(' '.join(message.split()))}", file=sys.stderr)
    sys.exit(code)

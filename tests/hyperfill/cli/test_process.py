"""Command-line tests that need a separate process."""

import csv
import os
import pty
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import partial

import cobra
import psutil
import pytest

from hyperfill.cli import batches
from tests.harness import find_free_port, wait_until

COMMAND = [sys.executable, "-m", "hyperfill"]


@pytest.fixture
def isolated_process_options(tmp_path):
    """Subprocess options with no service configured, in a directory with a conflicting models.py and app.py."""
    for module in "models.py", "app.py":
        (tmp_path / module).write_text("raise SystemExit('the user’s own module was imported')")
    (tmp_path / "temporary").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HYPERFILL_")}
    environment["PYTHONPATH"] = os.pathsep.join([".", *environment.get("PYTHONPATH", "").split(os.pathsep)])
    return {"cwd": tmp_path, "env": environment | {"TMPDIR": str(tmp_path / "temporary")}}


def test_fill_starts_private_service_and_leaves_only_output(isolated_process_options, examples_directory, tmp_path):
    command = [
        *COMMAND,
        "fill",
        examples_directory / "draft.txt",
        "--pool",
        examples_directory / "pool.txt",
        "-o",
        "filled.xml",
    ]
    result = subprocess.run(
        [*command, "--top", "4", "--epochs", "2", "--no-evaluate"],
        capture_output=True,
        text=True,
        **isolated_process_options,
    )
    assert result.returncode == 0, result.stderr
    reported_scores = {row["id"]: float(row["score"]) for row in csv.DictReader(result.stdout.splitlines())}
    reactions = cobra.io.read_sbml_model(str(tmp_path / "filled.xml")).reactions
    assert {reaction.id: float(reaction.notes["hyperfill_score"]) for reaction in reactions[51:]} == pytest.approx(
        reported_scores
    )
    assert len(reported_scores) == 4
    assert {path.name for path in tmp_path.iterdir()} == {"models.py", "app.py", "temporary", "filled.xml"}
    assert not list(tmp_path.glob("temporary/hyperfill*"))


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGKILL])
def test_private_service_is_cleaned_up_on_signal(isolated_process_options, examples_directory, tmp_path, signal_number):
    command = [
        *COMMAND,
        "fill",
        examples_directory / "draft.txt",
        "--pool",
        examples_directory / "pool.txt",
        "-o",
        "filled.xml",
    ]
    with subprocess.Popen(command, **isolated_process_options) as process:
        wait_until(lambda: len(psutil.Process(process.pid).children(recursive=True)) > 0, 30)
        wait_until(lambda: list(tmp_path.glob("temporary/hyperfill*/hyperfill.db")), 30)
        children = psutil.Process(process.pid).children(recursive=True)
        assert list(tmp_path.glob("temporary/hyperfill*/hyperfill.db"))
        process.send_signal(signal_number)

    def is_running(child):
        with suppress(psutil.NoSuchProcess):
            return child.status() != psutil.STATUS_ZOMBIE

    wait_until(lambda: not any(map(is_running, children)), 60)
    assert not list(tmp_path.glob("temporary/*"))


def test_fill_batch_replaces_dead_private_service(hyperfill, gapped_directory, monkeypatch, tmp_path):
    monkeypatch.delenv("HYPERFILL_URL")
    fill_to_file = batches.fill_to_file

    def kill_service_on_first_draft(draft, request, output, *arguments):
        assert not psutil.Process(draft.service.process._process.pid).children()
        if output.name == "a.xml":
            draft.service.process._process.kill()
        return fill_to_file(draft, request, output, *arguments)

    monkeypatch.setattr(batches, "fill_to_file", kill_service_on_first_draft)
    for name in "a.xml", "b.xml":
        shutil.copy(gapped_directory / "draft.xml", tmp_path / name)
    options = "--pool", gapped_directory / "pool.xml", "--epochs", 1, "--no-evaluate", "--jobs", 1
    result = hyperfill("fill", "a.xml", "b.xml", *options, "-o", "out", code=1)
    assert [row["status"] for row in result.rows] == ["failed", "filled"]


def test_single_process_service_skips_unused_imports():
    code = "import sys, app.serving.single_process, app.jobs.filling; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"dbos", "alembic", "torch", "sklearn", "equilibrator_api", "app.api.application"} & set(loaded)


def test_fill_reports_service_startup_error(hyperfill, examples_directory, monkeypatch):
    monkeypatch.delenv("HYPERFILL_URL")
    monkeypatch.setenv("HYPERFILL_MAX_UPLOAD_MB", "lots")
    assert (
        "HYPERFILL_MAX_UPLOAD_MB" in hyperfill("fill", examples_directory / "draft.txt", "-o", "filled.xml", code=3).err
    )


def test_train_shows_progress_bar_and_cancels_on_sigint(service_url, http, draft_model):
    master_fd, slave_fd = pty.openpty()
    command = [*COMMAND, "train", draft_model["hypergraph"], "--method=ugcn", "--recipe=paper", "--epochs=99999"]
    environment = os.environ | {"HYPERFILL_URL": service_url, "TERM": "xterm"}
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # background test runs ignore SIGINT
    with subprocess.Popen(
        command, stdout=slave_fd, stderr=slave_fd, env=environment, preexec_fn=restore_sigint
    ) as process:
        os.close(slave_fd)
        output = b""
        while b"Training ugcn" not in output:
            output += os.read(master_fd, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):
            while chunk := os.read(master_fd, 4096):
                output += chunk
    os.close(master_fd)
    assert (process.returncode, b"Traceback" in output) == (130, False)
    newest = http.request_json("GET", f"/models?hypergraph={draft_model['hypergraph']}")["items"][0]
    assert newest["status"] == "cancelled"


def test_cli_import_skips_heavy_modules():
    code = "import sys, hyperfill.cli.application; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "torch", "numba", "fastapi", "sqlalchemy", "httpx", "pandas", "cobra", "app", "models"} & set(
        loaded
    )


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["sugest"], 2, "suggest"),
        (["upload", "-", "--method", "gcn"], 2, "ugcn"),
        (["upload", "absent.xml"], 1, "absent.xml"),
        (["upload", "."], 1, "directory"),
        (["fill", "a", "--pool", "b", "-o", "absent/filled.xml"], 2, "absent/filled.xml"),
        (["list", "--url", "http://127.0.0.1:port"], 3, "port"),
    ],
)
def test_cli_errors_are_one_line(hyperfill, arguments, code, cause):
    [line] = hyperfill(*arguments, code=code).err.splitlines()
    assert cause in line


def test_cli_reports_unreachable_service_and_port_in_use(hyperfill):
    assert "hyperfill serve" in hyperfill("list", "--url", f"127.0.0.1:{find_free_port()}", code=3).err
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "--port" in hyperfill("demo", "--port", listener.getsockname()[1], code=1).err

"""Tests of `./run`, in a copy of the checkout whose stub pip only logs its arguments."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PIP_STUB = """echo "$*" >>"$LOG"
case "$*" in
  *--index-url*) exit "$INDEX" ;;
  *+cpu*) exit "$OWN_SOURCES" ;;
  *--editable*) printf '#!/bin/sh\\nexec echo "$PWD $*"\\nfrom hyperfill.cli import main' >"${0%pip}hyperfill"
    chmod +x "${0%pip}hyperfill" ;;
esac"""


@pytest.fixture
def script_runner(tmp_path):
    """A function that runs `./run` and returns (stdout, pip log). Keyword arguments set the stubs' exit codes."""
    root, log = tmp_path / "a checkout", tmp_path / "log"
    for name in (
        "run",
        "scripts/install-cpu-torch",
        "scripts/install-gensim",
        "pyproject.toml",
        "constraints.txt",
        ".python-version",
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, root / name)
    bin_directory = root / ".venv/bin"
    bin_directory.mkdir(parents=True)
    stubs = {"pip": PIP_STUB, "python": 'echo "Python $VENV"', "nvidia-smi": 'exit "$GPU"', "uname": "echo Linux"}
    for name, code in stubs.items():
        (bin_directory / name).write_text(f"#!/bin/sh\n{code}\n")
        (bin_directory / name).chmod(0o755)

    def run_script(*arguments, **exit_codes):
        log.write_text("")
        environment = {"PATH": f"{bin_directory}:{os.environ['PATH']}", "LOG": str(log)}
        environment |= {"GPU": "1", "OWN_SOURCES": "1", "INDEX": "0", "VENV": "3.14.2"} | exit_codes
        result = subprocess.run(
            [root / "run", *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout, log.read_text()

    return run_script


@pytest.mark.parametrize(
    ("exit_codes", "expected_attempts"), [({}, 2), ({"INDEX": "1"}, 2), ({"OWN_SOURCES": "0"}, 1), ({"GPU": "0"}, 0)]
)
def test_run_attempts_cpu_torch_only_as_needed(script_runner, tmp_path, exit_codes, expected_attempts):
    output, calls = script_runner(**exit_codes)
    assert (output, calls.count("+cpu")) == (f"{tmp_path} serve\n", expected_attempts)


def test_run_installs_once_then_only_changed_dependencies(script_runner, tmp_path):
    assert "--only-deps" not in script_runner()[1]
    assert script_runner("fill", "a b") == (f"{tmp_path} fill a b\n", "")
    (tmp_path / "a checkout/pyproject.toml").write_text("changed")
    assert "--only-deps" in script_runner()[1]


def test_run_reinstalls_command_with_old_entry_point(script_runner, tmp_path):
    (tmp_path / "a checkout/.venv/bin/hyperfill").write_text("from app.cli import main")
    output, calls = script_runner()
    assert (output, "--only-deps" in calls) == (f"{tmp_path} serve\n", False)


def test_run_recreates_venv_with_unsupported_python(script_runner, tmp_path):
    for name, code in {
        "python3": "echo Python 3.15.0",
        "python3.14": 'echo Python 3.14.2; echo "python3.14 $*" >>"$LOG"',
    }.items():
        (tmp_path / "a checkout/.venv/bin" / name).write_text(f"#!/bin/sh\n{code}\n")
        (tmp_path / "a checkout/.venv/bin" / name).chmod(0o755)
    assert "python3.14 -m venv --clear" in script_runner(VENV="3.11.7")[1]

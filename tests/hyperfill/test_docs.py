"""Run the `sh` and `python` code blocks of the documentation pages, in order."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hyperfill


@pytest.fixture
def run_page(service_url, examples_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYPERFILL_URL", service_url)
    (tmp_path / "examples").symlink_to(examples_directory)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run_code_blocks(page):
        namespace = {}
        text = (examples_directory.parent / "docs" / page).read_text()
        for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            if language == "python":
                exec(code, namespace)
            else:
                environment = os.environ | {"PATH": path}
                subprocess.run(["bash", "-eo", "pipefail", "-c", code], env=environment, check=True)
        return namespace

    return run_code_blocks


def test_cli_docs_examples_run(run_page, tmp_path):
    run_page("cli.md")
    assert (tmp_path / "filled.xml").read_text().count("hyperfill_score") == 2
    assert re.findall(r"^254,\d+,([a-z]+-\d+),", (tmp_path / "books.csv").read_text(), re.MULTILINE)[9]


def test_python_docs_examples_run(run_page, caplog, monkeypatch):
    monkeypatch.setattr(hyperfill, "local", hyperfill.connect)  # test_process.py covers the slow service start
    namespace = run_page("python.md")
    assert namespace["result"].conditions.before[0] == 0
    assert namespace["filled"].slim_optimize() == pytest.approx(namespace["result"].conditions.after[0], rel=1e-4)
    assert namespace["filled"].slim_optimize() > 0.1
    assert "Commercial use" in caplog.text
    assert list(namespace["partners"]["rank"]) == [1, 2, 3, 4, 5]
    assert (
        namespace["service"].upload_model("readers.hyperfill").complete([254])[0][0]["node"]
        == namespace["partners"].node[0]
    )
    assert namespace["scores"][0]["score"] > namespace["scores"][1]["score"]
    assert namespace["larger"].num_edges == namespace["kitchen"].num_edges + 3


def test_api_docs_examples_run(run_page, capfd, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    run_page("api.md")
    assert re.search(r'"score":0\.\d+.*"probability":0\.\d+.*rank,id', capfd.readouterr().out)


def test_predictions_docs_examples_run(run_page, capfd, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    run_page("predictions.md")
    assert re.search(r'"score":0\.\d+.*"resolved_equation":"2pg <=> pep \+ h2o".*"known":true', capfd.readouterr().out)


def test_gap_filling_docs_example_restores_growth(run_page):
    namespace = run_page("gap-filling.md")
    assert namespace["filled"].slim_optimize() > 0.5
    assert len(namespace["added"] & namespace["hidden"]) >= 5

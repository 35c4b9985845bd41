import csv
import io
import json
import logging
import secrets
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import cobra
import pytest

from hyperfill import connect
from hyperfill.cli import main
from tests.client import ApiTestClient

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"


class CliResult(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def hyperfill(service_url, monkeypatch, capsys, tmp_path):
    """A function that runs the CLI in-process in an empty directory, and checks that a failure ends with one error
    line.
    """
    monkeypatch.setenv("HYPERFILL_URL", service_url)
    monkeypatch.delenv("HYPERFILL_API_KEY", raising=False)
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, stdin="", code=0):
        monkeypatch.setattr(sys, "argv", ["hyperfill", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as exit_info:
            main()
        result = CliResult(exit_info.value.code or 0, *capsys.readouterr())
        assert result.code == code, result.err
        if code:
            assert result.err.splitlines()[-1].startswith("hyperfill: ")
        return result

    monkeypatch.setattr(logging.getLogger("hyperfill"), "handlers", [])
    handlers = {signal_number: signal.getsignal(signal_number) for signal_number in (signal.SIGTERM, signal.SIGHUP)}
    yield run_command
    for signal_number, handler in handlers.items():
        signal.signal(signal_number, handler)


@pytest.fixture(scope="session")
def examples_directory():
    return EXAMPLES_DIRECTORY


@pytest.fixture(scope="session")
def http(service_url):
    with ApiTestClient(service_url) as client:
        yield client


@pytest.fixture(scope="session")
def draft_model(http):
    """A model of the example draft, trained against the example pool."""
    draft_id, pool_id = (
        http.request_json(
            "POST", "/hypergraphs?train=false", 201, files={"file": (EXAMPLES_DIRECTORY / name).read_bytes()}
        )["id"]
        for name in ("draft.txt", "pool.txt")
    )
    return http.wait_for_status(http.start_training(draft_id, pool=pool_id, epochs=2), "ready")


@pytest.fixture
def unique_name():
    """A name that no resource in the shared service has."""
    return f"n{secrets.token_hex(4)}"


@pytest.fixture(scope="session")
def client(service_url):
    with connect(service_url) as service:
        yield service


@pytest.fixture(scope="session")
def core_model():
    """E. coli's core model. Tests must not change it."""
    return cobra.io.load_model("textbook")


@pytest.fixture(scope="session")
def gapped_directory(core_model, tmp_path_factory):
    """A directory with `draft.xml` (the core model without CS and ME1) and `pool.xml` (plus an ATP-generating
    reaction).
    """
    directory = tmp_path_factory.mktemp("gapped")
    pool = core_model.copy()
    pool.add_reactions([cobra.Reaction("FREE", lower_bound=0)])
    pool.reactions.FREE.build_reaction_from_string("adp_c + h_c + pi_c + h2o_e --> atp_c + 2 h2o_c")
    cobra.io.write_sbml_model(pool, str(directory / "pool.xml"))
    draft = core_model.copy()
    draft.remove_reactions(["CS", "ME1"])
    cobra.io.write_sbml_model(draft, str(directory / "draft.xml"))
    return directory


@pytest.fixture(scope="session")
def gapped_model(client, gapped_directory):
    return client.upload(gapped_directory / "draft.xml").train(
        pool=gapped_directory / "pool.xml", epochs=2, evaluate=False, suggest_only=True
    )

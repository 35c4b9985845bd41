"""Sample data and browser helpers for the web page's tests."""

import io
import json
import random
from contextlib import chdir, redirect_stdout
from itertools import permutations
from pathlib import Path

from app.api.openapi import GLYCOLYSIS

SCRIPT = "<script>"
MARKUP = '<img src="x" onerror="alert(1)">'

_MARKUP_HYPEREDGES = [{"id": MARKUP, "tail": [SCRIPT, "atp"], "head": ["adp", "pyr"]}]
_NODES = [
    {"id": "glc", "name": "glucose", "formula": "C6H12O6"},
    {"id": "pyr", "name": "pyruvate", "formula": "C3H4O3"},
    {"id": SCRIPT, "name": MARKUP},
]
DRAFT = {"name": f"Draft {MARKUP}", "hyperedges": GLYCOLYSIS["hyperedges"] + _MARKUP_HYPEREDGES, "nodes": _NODES}

_NEW_REACTIONS = [
    {"id": f"NEW{number}", "name": f"Enzyme {number}", "tail": [a, "nad"], "head": [b, "nadh"]}
    for number, (a, b) in enumerate(permutations(["glc", "pyr", "cit", "fum", "r5p", "ac", "pgc", "e4p", "etoh"], 2))
]
_MARKUP_REACTION = {"id": "MARKED", "name": MARKUP, "tail": ["glc", "adp"], "head": [SCRIPT, "atp"]}
POOL = {"name": "Pool", "hyperedges": [*GLYCOLYSIS["hyperedges"], *_NEW_REACTIONS, _MARKUP_REACTION], "nodes": _NODES}


def _make_reaction(id, metabolites, lower_bound=0, **fields):
    return {"id": id, "metabolites": metabolites, "lower_bound": lower_bound, "upper_bound": 1000, **fields}


def _make_flux_model(name, *reactions):
    ids = sorted({node for reaction in reactions for node in reaction["metabolites"]})
    metabolites = [{"id": id, "name": _NAMES.get(id, id), "compartment": id[-1]} for id in ids]
    return {"id": name, "metabolites": metabolites, "reactions": reactions, "genes": []}


_NAMES = {"m0_c": "Sugar", "glc__D_e": "Sugar", "m1_c": "First acid", "m2_c": "Second acid", "m12_c": "Building block"}
_CHAIN = [_make_reaction(f"STEP{i}", {f"m{i}_c": -1, f"m{i + 1}_c": 1}) for i in range(12)]

# With STEP5 restored, 10 glucose yield 1 biomass. With ACS added, acetate also supports growth.
CHAIN = _make_flux_model(
    "chain",
    _make_reaction("EX_glc__D_e", {"glc__D_e": -1}, -10),
    _make_reaction("EX_ac_e", {"ac_e": -1}),
    _make_reaction("EX_cit_e", {"cit_e": -1}),
    _make_reaction("GLCt", {"glc__D_e": -1, "m0_c": 1}),
    _make_reaction("ACt", {"ac_e": -1, "ac_c": 1}),
    *_CHAIN[:5],
    *_CHAIN[6:],
    _make_reaction("BIOMASS", {"m12_c": -10}, objective_coefficient=1),
)
CHAIN_POOL = _make_flux_model(
    "chain_pool",
    *_CHAIN,
    _make_reaction("SHORTCUT", {"m4_c": -1, "m6_c": 1}),
    _make_reaction("ACS", {"ac_c": -2, "m0_c": 1}),
    _make_reaction("DOUBLES", {"m3_c": -1, "m1_c": 2}),
    _make_reaction("SIDE1", {"m2_c": -1, "pime_c": 1}),
    _make_reaction("SIDE2", {"pime_c": -1, "m3_c": 1}),
)


def generate_loans():
    """Return `(reader, book)` rows. Each book's readers belong to one club, identified by the first letter of their
    names.
    """
    rng = random.Random(0)
    clubs = [[f"{club}{member}" for member in range(14)] for club in "abcdef"]
    return [(reader, f"book{book}") for book in range(120) for reader in rng.sample(clubs[book % 6], 3)]


def make_file_payload(name, content):
    content = json.dumps(content) if isinstance(content, dict) else content
    return {"name": name, "mimeType": "", "buffer": content.encode() if isinstance(content, str) else content}


def choose_file(page, name, content, label="Choose a file"):
    page.get_by_label(label).set_input_files(make_file_payload(name, content))


def download_file(page, button_name):
    """Click the button named `button_name`, and return the downloaded file's name and text."""
    with page.expect_download() as download:
        page.get_by_role("button", name=button_name, exact=True).click()
    return download.value.suggested_filename, Path(download.value.path()).read_text("utf-8-sig")


def click_slowly(page, button):
    """Press and release the mouse at one position, with two rendered frames in between, as a person does."""
    button.hover()
    page.mouse.down()
    page.evaluate("new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
    page.mouse.up()


def run_cobra_example(page, directory):
    """Download the files of a fill's cobra example to `directory`, run its code there, and return the output."""
    page.get_by_text("Simulate it in cobra").click()
    example = page.locator("details", has_text="Simulate it in cobra")
    for button in example.get_by_role("button").all():
        with page.expect_download() as download:
            button.click()
        download.value.save_as(directory / download.value.suggested_filename)
    with chdir(directory), redirect_stdout(io.StringIO()) as output:
        exec(example.locator("pre").inner_text(), {})
    return output.getvalue()


def build_page_url(model, step, query=""):
    return f"/#/{model['hypergraph']}/{step}?model={model['id']}{query}"

"""Small files in the layouts of real exports. The expected results are in `everyday/cases.tsv`."""

import csv
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from app.formats import AmbiguousInputError
from models.core.errors import InvalidInputError
from tests.app.formats.support import import_content

CASES_DIRECTORY = Path(__file__).parent / "everyday"
CASES = list(csv.DictReader((CASES_DIRECTORY / "cases.tsv").read_text().splitlines(), delimiter="\t"))


@pytest.mark.parametrize("case", CASES, ids=[case["file"] for case in CASES])
def test_sample_file_gives_expected_counts_or_error(case):
    content, options = (CASES_DIRECTORY / case["file"]).read_bytes(), dict(parse_qsl(case["options"]))
    try:
        results = [import_content(content, case["file"], **options)]
    except AmbiguousInputError as error:
        assert case["or_refusal"] == "ask"
        assert all(interpretation.preview for interpretation in error.readings)
        results = [
            import_content(content, case["file"], **options | interpretation.options)
            for interpretation in error.readings
        ]
        if not case["hyperedges"]:
            return
    except InvalidInputError as error:
        assert case["or_refusal"] not in ("", "ask")
        assert case["or_refusal"] in str(error)
        assert "encoding" not in str(error)
        return
    results_by_counts = {
        (str(result.report.hyperedge_count), str(result.report.node_count)): result for result in results
    }
    matching_result = results_by_counts[case["hyperedges"], case["nodes"]]
    assert not case["a_node"] or case["a_node"] in matching_result.hypergraph.nodes.ids

"""Time a draft-to-filled-model run through each interface of one service: `python -m benchmarks.interfaces DATA`.

Each run uploads the draft, fills it for M9 from the catalogue, and downloads the result.
"""

import argparse
import logging
import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

import cobra
from playwright.sync_api import Browser, sync_playwright

import hyperfill
from benchmarks.features import time_command
from benchmarks.measurement import ServiceMeter, find_data_file, format_duration, measure_median_seconds, print_table
from tests import harness

_TIMEOUT_MS = 600_000


def fill_via_http(meter: ServiceMeter, draft: Path) -> None:
    fill = meter.post(
        "/fills?wait=600", json={"hypergraph": meter.upload_file(draft), "conditions": [{"medium": "M9"}]}
    )
    meter.export_hypergraph(fill["hypergraph"], "sbml")


def fill_via_python(url: str, draft: cobra.Model) -> cobra.Model:
    try:
        return hyperfill.fill(draft, medium="M9", url=url, progress=False).model
    except hyperfill.UnmetConditionsError as error:  # a partial result is timed too
        return error.fill.model if error.fill else draft


def fill_via_page(browser: Browser, url: str, draft: Path) -> None:
    with browser.new_context() as context:
        context.set_default_timeout(_TIMEOUT_MS)
        page = context.new_page()
        page.goto(url)
        page.get_by_label("Choose a file").set_input_files(draft)
        page.get_by_role("checkbox", name=re.compile("^M9 M9")).check()
        page.get_by_role("button", name="Fill the gaps").click()
        with page.expect_download() as download:
            page.get_by_role("button", name=re.compile("^Download .*model")).click()
        download.value.path()


def measure_interfaces(service: harness.RunningService, browser: Browser, draft: Path, output: Path) -> list[str]:
    meter = ServiceMeter(service)
    model = cobra.io.read_sbml_model(str(draft))
    cost = meter.measure_action(partial(fill_via_http, meter, draft))
    seconds = [
        cost.seconds,
        measure_median_seconds(partial(fill_via_python, service.url, model)),
        time_command("fill", draft, "--medium=M9", "-o", output, "--url", service.url),
        measure_median_seconds(partial(fill_via_page, browser, service.url, draft)),
    ]
    return [
        draft.name.split(".")[0],
        f"{len(model.reactions):,}",
        *map(format_duration, seconds),
        f"{cost.megabytes:,.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--drafts", nargs="+", default=["iSB619", "iJO1366", "Recon3D"])
    arguments = parser.parse_args()
    logging.getLogger("cobra").setLevel(logging.CRITICAL)
    drafts = [find_data_file(arguments.data, f"{name}.xml") for name in arguments.drafts]
    with (
        tempfile.TemporaryDirectory() as directory,
        harness.run_service() as service,
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=harness.CHROMIUM_OFFLINE_FLAGS
        ) as browser,
    ):
        fill_via_http(ServiceMeter(service), drafts[0])  # warm-up: loads the worker's modules and the catalogue
        rows = [measure_interfaces(service, browser, draft, Path(directory, "filled.xml")) for draft in drafts]
    print_table(["Draft", "Reactions", "HTTP", "Python", "Command line", "Page", "Peak MB"], rows)


if __name__ == "__main__":
    main()

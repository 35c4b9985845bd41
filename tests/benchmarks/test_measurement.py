import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.measurement import ServiceMeter
from tests.harness import find_free_port

ALLOCATOR_SCRIPT = "import sys\nfor line in sys.stdin: print(len(b'x' * (int(line) * 2**20)), flush=True)"


@pytest.mark.skipif(not Path("/proc/self/clear_refs").exists(), reason="Peak memory is read from Linux's /proc.")
def test_measure_action_records_transient_peak_and_resets_it():
    with subprocess.Popen(
        [sys.executable, "-c", ALLOCATOR_SCRIPT], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        meter = ServiceMeter(SimpleNamespace(url=f"http://127.0.0.1:{find_free_port()}", process=process))

        def allocate_memory(megabytes):
            process.stdin.write(b"%d\n" % megabytes)
            process.stdin.flush()
            process.stdout.readline()

        large, small = (meter.measure_action(lambda size=size: allocate_memory(size)).megabytes for size in (200, 50))
    assert large - small == pytest.approx(150, abs=10)

"""Tests of the kernel cache. Each run is a separate process, since the cache is shared between processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CALLEE = """
from models.core.kernels import kernel

OFFSET = {offset}

@kernel
def sum_scaled(values, divisor):
    total = 0.0
    for value in values:
        total += value * {factor} / divisor
    return total
"""
CALLER = """
from callee import OFFSET, sum_scaled
from models.core.kernels import kernel

@kernel
def sum_with_offset(values):
    return sum_scaled(values, 3.0) + OFFSET
"""
PROGRAM = """
import numpy as np
from caller import sum_scaled, sum_with_offset

values = np.random.default_rng(0).random(1000)
print(repr(sum_with_offset(values)), repr(sum_scaled(values, 3.0)), len(sum_with_offset.stats.cache_misses))
"""


class KernelProject:
    def __init__(self, directory):
        self.directory, self.cache_directory = directory, directory / "cache"
        (directory / "caller.py").write_text(CALLER)
        self.write_callee()

    def write_callee(self, offset=0.0, factor=1):
        (self.directory / "callee.py").write_text(CALLEE.format(offset=offset, factor=factor))

    def start_process(self):
        environment = os.environ | {
            "NUMBA_CACHE_DIR": str(self.cache_directory),
            "PYTHONPATH": str(Path(__file__).parents[3]),
        }
        command = [sys.executable, "-B", "-c", PROGRAM]
        return subprocess.Popen(command, cwd=self.directory, env=environment, stdout=subprocess.PIPE, text=True)

    def run_program(self):
        return read_process_result(self.start_process())


def read_process_result(process):
    """Return the caller's result, the callee's result, and the caller's cache miss count."""
    return tuple(map(float, process.communicate()[0].split()))


@pytest.fixture
def project(tmp_path):
    return KernelProject(tmp_path)


def test_kernel_cache_compiles_once_is_deterministic_and_tracks_dependencies(project):
    first, second = map(read_process_result, [project.start_process(), project.start_process()])
    total = first[0]
    assert sorted([first, second]) == [(total, total, 0), (total, total, 1)]
    project.write_callee(offset=1.0)
    assert project.run_program() == (total + 1, total, 1)
    project.write_callee(offset=1.0, factor=2)
    assert project.run_program() == (2 * total + 1, 2 * total, 1)


def test_kernel_runs_with_unwritable_cache_directory(project):
    project.cache_directory.write_text("A file at this path blocks writes even for root, unlike permissions.")
    caller_result, callee_result, compiled = project.run_program()
    assert (caller_result, compiled) == (callee_result, 1)

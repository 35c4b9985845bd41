from concurrent.futures import ThreadPoolExecutor

import numba

from app.jit_cache import run_if_cached


def test_run_if_cached_aborts_compilation_and_leaves_kernel_usable():
    double = numba.njit(lambda number: 2 * number)
    assert not run_if_cached(lambda: double(1))
    assert not double.signatures
    assert double(1) == 2
    assert run_if_cached(lambda: double(1))


def test_run_if_cached_allows_compilation_in_other_threads():
    double = numba.njit(lambda number: 2 * number)
    with ThreadPoolExecutor(1) as executor:
        assert run_if_cached(lambda: executor.submit(double, 1).result())

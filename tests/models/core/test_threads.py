import threading
import time

import pytest

from models.core.threads import OperationCancelled, cancel_on_event, map_in_parallel, raise_if_cancelled


@pytest.fixture(params=["1", "3"], autouse=True)
def thread_setting(request, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", request.param)


def test_map_in_parallel_preserves_order():
    assert map_in_parallel(lambda index: time.sleep(index % 3 / 1000) or -index, range(30)) == [-n for n in range(30)]


def test_cancellation_reaches_nested_threads_and_ends_with_scope():
    cancel_event, processed = threading.Event(), []

    def process_item(index):
        processed.append(index)
        cancel_event.set()

    with pytest.raises(OperationCancelled), cancel_on_event(cancel_event):
        map_in_parallel(lambda _: map_in_parallel(process_item, range(1000)), range(1000))
    assert 1 <= len(processed) <= 9
    raise_if_cancelled()


def test_map_in_parallel_propagates_error_and_cancels_remaining_items():
    processed = []
    with pytest.raises(ZeroDivisionError):
        map_in_parallel(lambda index: processed.append(1 / index) or time.sleep(0.01), range(10_000))
    assert len(processed) < 5000

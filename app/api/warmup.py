"""Background warm-up of an API process. The first start compiles kernels, and /health must respond meanwhile."""

import asyncio
import gc
import logging
from concurrent.futures import Future, ThreadPoolExecutor

from app import conversions
from app.jit_cache import is_kernel_cache_writable, run_if_cached
from app.processes import release_freed_memory, spawn_child_process
from hyperfill_shared.cpu import get_core_count
from models.learning.settings import TrainingSettings
from models.warmup import precompile_shard, start_numba, warm_up, warm_up_scorer

_MAX_HELPERS = 3
log = logging.getLogger(__name__)


class BackgroundWarmup:
    def __init__(self, preload: bool) -> None:
        """If `preload` is false, cached kernels are loaded only when a request needs them."""
        self._load_kernels = warm_up if preload else start_numba
        self._executor = ThreadPoolExecutor(1, "warm-up")
        self._completion: Future[None] = Future()
        self._completion.set_running_or_notify_cancel()

    def start(self) -> None:
        self._executor.submit(self._warm_up)

    def preload_method(self, settings: TrainingSettings) -> None:
        """Load the prediction kernels for `settings` in the background, while the model trains."""
        self._executor.submit(warm_up_scorer, settings)

    @property
    def is_done(self) -> bool:
        return self._completion.done()

    async def wait_until_done(self) -> None:
        await asyncio.wrap_future(self._completion)

    def _warm_up(self) -> None:
        try:
            if not run_if_cached(self._load_kernels) and is_kernel_cache_writable():
                _compile_in_helpers()
            self._load_kernels()
        except Exception:
            log.exception("Warming up failed, so the first predictions will be slow")
        # A batch allocates many small containers. Freeze the libraries' objects so that full collections skip them.
        gc.collect()
        gc.freeze()
        gc.set_threshold(100_000)
        release_freed_memory()
        self._completion.set_result(None)


def _compile_in_helpers() -> None:
    """Compile kernels in subprocesses, since Numba compiles on one thread per process.

    One subprocess runs the whole warm-up, while the others compile shards of it in advance.
    """
    shard_count = min(get_core_count() - 1, _MAX_HELPERS)
    main_helper = spawn_child_process(_compile_all_kernels)
    shard_helpers = [
        spawn_child_process(_compile_shard, shard_index, shard_count) for shard_index in range(shard_count)
    ]
    main_helper.join()
    for helper in shard_helpers:
        helper.kill()
        helper.join()


def _compile_all_kernels() -> None:
    warm_up()
    conversions.warm_up_parsers()


def _compile_shard(shard_index: int, shard_count: int) -> None:
    if shard_index == 0:
        conversions.warm_up_parsers()  # the first request is normally an upload
    precompile_shard(shard_index, shard_count)

"""Worker processes, for work in so many small steps that threads would mostly wait for Python's lock."""

import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from typing import Any

import loky

from gwas_mcei.engine.runtime import Runtime, keep_to_this_thread
from gwas_mcei.errors import InputError

# Starting the workers takes as long as they save on about this many traits. Larger matrices keep threads busy.
LEAST_TRAITS, MOST_SAMPLES = 200, 1500
# A worker whose parent was killed leaves after this long.
IDLE_SECONDS = 30
_worker: list[Any] = []


def count_processes(runtime: Runtime, n_traits: int, n_samples: int) -> int:
    """Return how many processes should share the exactly solved traits of a cohort; 1 means this one."""
    if n_traits < LEAST_TRAITS or n_samples > MOST_SAMPLES or runtime.cluster or runtime.device != "cpu":
        return 1
    if multiprocessing.current_process().daemon:  # It may have no children.
        return 1
    return min(runtime.threads, runtime.memory.processes(n_samples))


def process_map(runtime: Runtime, task: Callable[[Any], Any], items: Iterable[Any], count: int) -> Iterator[Any]:
    """Yield `task(item)` for each item, in order. Each of `count` workers keeps its own copy of the task."""
    if count == 1:
        yield from map(task, items)
        return

    def finished(job: Future) -> Any:
        result, n_genotypes, operations = job.result()
        runtime.genotypes_read += n_genotypes
        runtime.operations += operations
        return result

    one_thread = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    pool = loky.ProcessPoolExecutor(
        count, timeout=IDLE_SECONDS, initializer=_start, initargs=(runtime, task), env=one_thread
    )
    try:
        jobs: deque[Future] = deque()
        for item in items:
            jobs.append(pool.submit(_work, item))
            if len(jobs) > count:
                yield finished(jobs.popleft())
        while jobs:
            yield finished(jobs.popleft())
    except BrokenExecutor as error:
        raise InputError("a worker process was killed, perhaps for memory; run again with fewer --threads") from error
    finally:
        pool.shutdown(kill_workers=True)


def _start(runtime: Runtime, task: Callable[[Any], Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers an interrupt.
    keep_to_this_thread()
    runtime.threads = 1
    _worker[:] = runtime, task


def _work(item: Any) -> tuple[Any, int, int]:
    runtime, task = _worker
    runtime.genotypes_read = runtime.operations = 0
    return task(item), runtime.genotypes_read, runtime.operations

"""Where passes over blocks run: on threads or a dask cluster, within the cores and memory granted."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from operator import iadd
from typing import Any

import numpy as np
from loky import cpu_count
from threadpoolctl import threadpool_limits

from gwas_mcei.compiled import kernel
from gwas_mcei.engine.cluster import Cluster, connect
from gwas_mcei.engine.device import using_device
from gwas_mcei.engine.memory import MemoryPlan
from gwas_mcei.errors import InputError
from gwas_mcei.progress import progress_bar, signs_of_life

LARGE_MATRIX = 3000
_thread, _band_locks = threading.local(), [threading.Lock() for _ in range(16)]


@dataclass
class Runtime:
    """Runs one task a block. Blocks are cut the same way wherever they run, so results are the same."""

    threads: int
    memory: MemoryPlan
    device: str
    pool: ThreadPoolExecutor
    cluster: Cluster | None = None
    genotypes_read: int = 0
    operations: int = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"pool": None}

    def count(self, n_genotypes: int, int8_columns: int) -> None:
        """Record a pass, for run.json and the benchmark."""
        self.genotypes_read += n_genotypes
        self.operations += 2 * n_genotypes * int8_columns

    def map(self, task: Callable[..., Any], items: Sequence[Any], shared: Any, *, stage: str) -> list[Any]:
        """Return `task(item, shared)` for each item."""
        return self.starmap(task, items, [shared] * len(items), stage=stage)

    def starmap(
        self, task: Callable[..., Any], items: Sequence[Any], others: Sequence[Any], *, stage: str
    ) -> list[Any]:
        """Return `task(item, other)` for each item and its counterpart."""
        return _in_order(self._run(partial(_each, task), items, others, stage))

    def sum(self, task: Callable[..., Any], items: Sequence[Any], shared: Any, *, stage: str) -> tuple[Any, list[Any]]:
        """For a task that returns an array in bands of rows, and a rest: return the bands' sums, and the rests.

        Sums of float32 parts hardly ever round in float64, so the order in which they come does not matter.
        """
        batches = self._run(partial(_summed, task, None if self.cluster else {}), items, [shared] * len(items), stage)
        first, *others = {id(bands): bands for _, (bands, _) in batches if bands}.values()
        total = [reduce(iadd, (other.pop(band) for other in others), first.pop(band)) for band in sorted(first)]
        return total, _in_order((places, rests) for places, (_, rests) in batches)

    def hold(
        self, task: Callable[..., Any], items: Sequence[Any], shared: Any, *, stage: str
    ) -> tuple[list[Any], list[Any]]:
        """For a task that returns a pair, return the first parts, left on the workers if any, and the second."""
        if self.cluster:
            return self.cluster.hold(task, items, shared)
        held, fetched = zip(*self.map(task, items, shared, stage=stage), strict=True)
        return list(held), list(fetched)

    def local_map(self, task: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Return `task(item)` for each item, on this process's threads. A task that is on one already keeps to it."""
        return list((map if len(items) < 2 or _is_pooled() else self.pool.map)(task, items))

    def dense_map(self, task: Callable[[Any], Any], items: Sequence[Any], *, size: int) -> list[Any]:
        """As `local_map`, for tasks on square matrices. Large ones take turns, and BLAS gets every thread.

        Otherwise BLAS has one thread, since its idle threads spin and starve the passes.
        """
        if size <= LARGE_MATRIX or _is_pooled():
            return self.local_map(task, items)
        with threadpool_limits(self.threads, user_api="blas"):
            return [task(item) for item in items]

    def _run(
        self, work: Callable[..., Any], items: Sequence[Any], others: Sequence[Any], stage: str
    ) -> list[tuple[list[int], Any]]:
        """Give `work` batches of the pairs. Return each batch's places and result."""
        if self.cluster:
            return self.cluster.run(work, items, others)
        if len(items) < 2 or _is_pooled():
            return [(list(range(len(items))), work(zip(items, others, strict=True)))]
        waiting = list(range(len(items)))

        def take(places: list[int]) -> Iterator[tuple[Any, Any]]:
            for at in turns:
                places.append(at)
                yield items[at], others[at]
                bar.update()

        def batch(places: list[int]) -> tuple[list[int], Any]:
            try:
                return places, work(take(places))
            finally:
                waiting.clear()

        with progress_bar(stage, len(items)) as bar:
            turns = iter(waiting)
            try:
                return self.local_map(batch, [[] for _ in range(min(self.threads, len(items)))])
            finally:
                waiting.clear()  # After an error or an interrupt, no thread starts another block.


def keep_to_this_thread() -> None:
    """Mark a worker, whose tasks share nothing out."""
    _thread.is_pooled = True


def _is_pooled() -> bool:
    return getattr(_thread, "is_pooled", False)


def _each(task: Callable[..., Any], pairs: Iterable[tuple[Any, Any]]) -> list[Any]:
    return [task(*pair) for pair in pairs]


def _summed(task: Callable[..., Any], shared: dict[int, np.ndarray] | None, pairs: Iterable[tuple[Any, Any]]) -> Any:
    """The threads of one process add to `shared` bands, so that memory does not grow with their number."""
    bands, rests = {} if shared is None else shared, []
    for parts, rest in (task(*pair) for pair in pairs):
        for band, part in enumerate(parts):
            with _band_locks[band % len(_band_locks)]:
                if band in bands:
                    _add(bands[band].reshape(-1), part.ravel())
                else:
                    bands[band] = part.astype(np.float64, order="C")
        rests.append(rest)
    return bands, rests


@kernel
def _add(total: np.ndarray, part: np.ndarray) -> None:
    """numpy would convert the part through a buffer, which takes longer than the sum."""
    for place in range(len(total)):
        total[place] += part[place]


def _in_order(batches: Iterable[tuple[list[int], list[Any]]]) -> list[Any]:
    results = {at: result for batch in batches for at, result in zip(*batch, strict=True)}
    return [results[at] for at in range(len(results))]


@contextmanager
def open_runtime(
    *, threads: int | None = None, memory: int | str | None = None, device: str = "cpu", scheduler: Any = None
) -> Iterator[Runtime]:
    """Yield a runtime. `scheduler` is the address of a dask scheduler, or a `distributed.Client`."""
    if threads is not None and threads < 1:
        raise InputError(f"--threads must be at least 1, not {threads}")
    threads = min(threads or granted_cores(), cpu_count())
    plan = MemoryPlan.of(memory, granted_cores())
    with using_device(device, on_cluster=scheduler is not None), ExitStack() as stack:
        earlier = sys.modules["torch"].get_num_threads() if "torch" in sys.modules else threads
        stack.callback(lambda: "torch" in sys.modules and sys.modules["torch"].set_num_threads(earlier))
        stack.enter_context(signs_of_life())
        stack.enter_context(threadpool_limits(1, user_api="blas"))
        pool = ThreadPoolExecutor(threads, initializer=keep_to_this_thread)
        stack.callback(pool.shutdown, cancel_futures=True)
        if isinstance(scheduler, str):
            scheduler = stack.enter_context(connect(scheduler))
        yield Runtime(threads, plan, device, pool, scheduler and Cluster(scheduler))


def granted_cores() -> int:
    """Return the cores that affinity, a container or a batch scheduler allows."""
    granted = (os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC"))
    return min([cpu_count(), *(int(cores) for cores in granted if cores.isdecimal() and int(cores))])

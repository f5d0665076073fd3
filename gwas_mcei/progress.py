"""Signs of life while the log is on: bars on a terminal, and elsewhere a line now and then."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 30.0
_under_way: list[Callable[[], str]] = []


class _Bar(tqdm):
    def update(self, n: float | None = 1) -> None:
        if self.disable:  # tqdm counts only what it draws.
            self.n += n
        super().update(n)


@contextmanager
def progress_bar(description: str, total: int) -> Iterator[tqdm]:
    """Yield a bar that vanishes afterwards. A total of 0 is unknown."""

    def describe() -> str:
        return f"{description}, {bar.n / total:.0%}" if total else f"{description}, {bar.n:,} done"

    disable = None if log.isEnabledFor(logging.INFO) else True
    with _Bar(desc=description, total=total, leave=False, delay=0.5, disable=disable) as bar, signs_of_life(describe):
        yield bar


@contextmanager
def signs_of_life(describe: Callable[[], str] = lambda: "computing") -> Iterator[None]:
    """Without a terminal, log now and then what the innermost of these blocks is doing."""
    start, finished = time.monotonic(), threading.Event()

    def report() -> None:
        while not finished.wait(SECONDS_BETWEEN_LINES):
            for innermost in _under_way[-1:]:
                log.info("After %.1f min: %s", (time.monotonic() - start) / 60, innermost())

    if not _under_way and log.isEnabledFor(logging.INFO) and not (sys.stderr and sys.stderr.isatty()):
        threading.Thread(target=report, daemon=True).start()
    _under_way.append(describe)
    try:
        yield
    finally:
        finished.set()
        _under_way.remove(describe)

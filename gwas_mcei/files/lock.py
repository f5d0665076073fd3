"""A work folder that one run has to itself."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gwas_mcei.errors import InputError

if TYPE_CHECKING:
    from filelock import BaseFileLock

_LOCK, _SOFT_LOCK = "lock", "lock-holder"


@contextmanager
def locked(work: Path, *, guarding: Path) -> Iterator[None]:
    """Make and lock `work`, where the output `guarding` is prepared. It is removed at the end if it is empty."""
    work.mkdir(parents=True, exist_ok=True)
    lock = _acquire(work, guarding)
    try:
        yield
    finally:
        with suppress(OSError):  # Before the release, after which the file may be another run's.
            (work / _LOCK).unlink()
        lock.release()
        with suppress(OSError):
            work.rmdir()


def _acquire(work: Path, guarding: Path) -> "BaseFileLock":
    from filelock import FileLock, SoftFileLock, Timeout

    lock: BaseFileLock = FileLock(work / _LOCK)
    try:
        try:
            with warnings.catch_warnings(action="ignore"):  # Newer versions fall back by themselves, and warn.
                lock.acquire(blocking=False)
        except Timeout:
            raise
        except (NotImplementedError, OSError):  # Some Lustre and NFS mounts have no flock.
            lock = SoftFileLock(work / _SOFT_LOCK)
            lock.acquire(blocking=False)
    except Timeout as error:
        raise InputError(
            f"another run is writing to {guarding}; wait for it or choose another --out, "
            f"or if that run was killed, delete {lock.lock_file}"
        ) from error
    return lock

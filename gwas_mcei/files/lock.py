"""A work folder that one run has to itself."""

import sys
import tempfile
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

    lock = FileLock(work / _LOCK) if _has_system_locks(work) else SoftFileLock(work / _SOFT_LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise InputError(
            f"another run is writing to {guarding}; wait for it or choose another --out, "
            f"or if that run was killed, delete {lock.lock_file}"
        ) from error
    return lock


def _has_system_locks(folder: Path) -> bool:
    """Some Lustre and NFS mounts refuse flock, and filelock takes most such refusals for a lock that is held."""
    if sys.platform != "win32":
        import fcntl

        with tempfile.TemporaryFile(dir=folder) as probe:
            try:
                fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                return False
    return True

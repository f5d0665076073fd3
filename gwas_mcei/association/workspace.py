"""An output folder during a run: locked, with finished stages kept for a rerun, and published in one step."""

import json
import logging
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gwas_mcei.atomic import staged
from gwas_mcei.errors import InputError
from gwas_mcei.results.folder import Record, save_record

log = logging.getLogger(__name__)

WORK = ".gwas-mcei-work"
_LOCK, _OWNED = "lock", "owned.json"


@dataclass(frozen=True)
class Workspace:
    """`out` is where results will appear, if anywhere; `work` is private to the run."""

    out: Path | None
    work: Path
    keeper: Any = None

    def stage_folder(self, name: str, key: str) -> Path:
        """Return the folder for a stage's work. What an earlier run left is kept only if its key is the same."""
        folder = self.work / f"{name}-{key}"
        for other in self.work.glob(f"{name}-*"):
            if other != folder:
                shutil.rmtree(other)
        if folder.exists() and any(folder.iterdir()):
            log.info("Resuming the %s of an unfinished run", name)
        folder.mkdir(exist_ok=True)
        return folder

    def check_room(self, names: Collection[str], earlier: Collection[str]) -> None:
        """Refuse to overwrite a file that neither the `earlier` run nor a publication cut short wrote."""
        ours = self._owned(earlier)
        for name in names:
            if self.out is not None and name not in ours and os.path.lexists(self.out / name):
                raise InputError(f"{self.out / name} exists and was not written by gwas-mcei; choose another --out")

    def publish(
        self, folder: Path, names: list[str], earlier: Collection[str], record: Record, record_name: str
    ) -> None:
        """Move files into `out` in place of the `earlier` run's. The old record goes first; the new comes last."""
        assert self.out is not None
        save_record(record, folder / record_name)
        replaced = self._owned(earlier)
        remember(self.work / _OWNED, sorted({*replaced, *names}))
        for name in [record_name, *replaced]:
            (self.out / name).unlink(missing_ok=True)
        for name in [*names, record_name]:
            os.replace(folder / name, self.out / name)

    def _owned(self, earlier: Collection[str]) -> set[str]:
        """Return the names that may be replaced: the earlier run's, and those of a publication cut short."""
        return {*earlier, *recall(self.work / _OWNED, [])}


@contextmanager
def open_workspace(out: str | os.PathLike[str] | None) -> Iterator[Workspace]:
    """Lock the folder. Its private part is removed when the run succeeds, or fails with nothing worth keeping."""
    if out is None:
        keeper = tempfile.TemporaryDirectory(prefix="gwas-mcei-")
        yield Workspace(None, Path(keeper.name), keeper)
        return
    out = Path(out).absolute()
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file; name a folder")
    is_new, work = not out.exists(), out / WORK
    work.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(work / _LOCK).acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"another run is writing to {out}; wait for it, or choose another --out") from error
    finished = False
    try:
        with lock:
            yield Workspace(out, work)
            for part in work.iterdir():
                if part.name != _LOCK:
                    shutil.rmtree(part) if part.is_dir() else part.unlink()
            finished = True
    finally:
        if finished or not any(path.is_file() and path.name != _LOCK for path in work.rglob("*")):
            shutil.rmtree(work, ignore_errors=True)
            with suppress(OSError):
                if is_new:
                    out.rmdir()


def remember(path: Path, value: Any) -> None:
    """Note that a step is finished, with what it found."""
    with staged(path) as draft:
        draft.write_text(json.dumps(value), encoding="utf-8")


def recall(path: Path, default: Any = None) -> Any:
    """Return what `remember` noted, or the default if the step must be done again."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return default

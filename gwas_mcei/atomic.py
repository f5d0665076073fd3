"""Outputs that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STAGING_PREFIX = ".partial-"


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to make a file or folder at, and move it to `target` if the block succeeds.

    A folder at `target` is replaced only by a folder; callers first check that it is theirs to replace.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=target.parent))
    try:
        draft = staging / "new" / target.name
        draft.parent.mkdir()
        yield draft
        if draft.is_dir() and target.is_dir():
            target.rename(staging / "old")
        os.replace(draft, target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)

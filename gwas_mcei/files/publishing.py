"""The one way for a set of files to reach an output folder.

A manifest lists what we wrote, with checksums, and nothing else is ever moved. Files are made in a locked work folder.
The renames that publish them are written down first, so that whoever next takes the lock can finish them after a kill.
"""

import logging
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from gwas_mcei.errors import InputError
from gwas_mcei.files.atomic import STAGING_PREFIX, naming_full_disk, staging_name
from gwas_mcei.files.checksums import checksum
from gwas_mcei.files.lock import locked
from gwas_mcei.files.records import load_record, save_record

log = logging.getLogger(__name__)

# Whatever describes single people lies under this folder, so that the rest can be shared.
PRIVATE = "individual-level"
PRIVATE_WORK = f"{PRIVATE}/{STAGING_PREFIX}work"
EARLIER = "earlier"
_DRAFT, _SPENT, _RENAMES = "draft", "spent", "renames.json"


@dataclass(frozen=True)
class Product:
    """What a command publishes.

    record: the file that marks it as finished, and so leaves first and arrives last.
    unlisted: given a folder that has the record but no manifest, names the files that the record vouches for.
    results: a pattern for the files that are kept, with all the others, unless a new run makes them again exactly.
    unlisted_private: whether such files may describe single people, and so are kept apart.
    work: the locked folder. Products that name the same one exclude each other; by default each has its own.
    """

    record: str
    unlisted: Callable[[Path], Iterable[str]]
    results: str = ""
    unlisted_private: bool = False
    work: str = ""


@dataclass(frozen=True)
class Output:
    """A locked output folder. `inputs` are the files that the run reads, which it must not displace."""

    folder: Path
    product: Product
    inputs: Collection[Path]

    @property
    def work(self) -> Path:
        return self.folder / (self.product.work or staging_name(self.product.record))

    @property
    def draft(self) -> Path:
        """Return the folder whose files `publish` takes by default."""
        return self.work / _DRAFT

    @property
    def _manifest(self) -> Path:
        return self.folder / f".{self.product.record}.manifest"

    def check_room(self, names: Collection[str], *, adding: bool = False) -> None:
        """Refuse if these files cannot be published, in place of the earlier ones or, with `adding`, beside them."""
        ours = self._listed()
        present = dict.fromkeys(name for name in names if os.path.lexists(os.path.join(self.folder, name)))
        displaced = {os.path.realpath(self.folder / name) for name in [*present, *([] if adding else ours)]}
        for path in self.inputs:
            if os.path.realpath(path) in displaced:
                raise InputError(f"{path} is an input and would be replaced; use a copy of it, or choose another --out")
        for name in {os.path.dirname(name): name for name in names}.values():
            self._check_folders(name)
        for name in present:
            if name not in ours:
                raise self._in_the_way(name)

    def publish(
        self,
        source: Path | None = None,
        names: Collection[str] = (),
        *,
        adding: bool = False,
        outdating: str = "",
        checksums: Mapping[str, str] | None = None,
    ) -> dict[str, str]:
        """Move the draft's files, or the named ones of a `source` in the work folder, into place.

        Even when `adding`, those of our files whose names match `outdating` leave. Return the new files' checksums,
        of which some may be given.
        """
        if source is None:
            source = self.draft
            names = [path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()]
        self.check_room(names, adding=adding)
        ours, new = self._listed(), {name: (checksums or {}).get(name) or checksum(source / name) for name in names}
        outdated = [name for name in ours if name in new or not adding or re.fullmatch(outdating, name)]
        leaving = {name: ours.pop(name) for name in outdated}
        spent = self.work / _SPENT
        save_record({"files": ours | new}, spent / "manifest")
        places = self._keeping_places(leaving, new) or {name: spent / "old" / name for name in leaving}
        record = self.product.record
        renames = [
            (source, spent / "new"),
            *((self.folder / name, places[name]) for name in sorted(leaving, key=lambda name: name != record)),
            *[(self._manifest, spent / "old-manifest")] * self._manifest.exists(),
            (spent / "manifest", self._manifest),
            *((spent / "new" / name, self.folder / name) for name in sorted(new, key=lambda name: name == record)),
        ]
        relative = [[path.relative_to(self.folder).as_posix() for path in pair] for pair in renames]
        save_record({"renames": relative}, self.work / _RENAMES)
        self.settle()
        return new

    def settle(self) -> None:
        """Finish any publication that has begun, and clear away drafts."""
        if (plan := self.work / _RENAMES).exists():
            for names in load_record(plan)["renames"]:
                source, target = (self.folder / name for name in names)
                if all(map(_is_inside, names)) and os.path.lexists(source) and not os.path.lexists(target):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(source, target)
                    if source.parent != self.folder:
                        with suppress(OSError):
                            source.parent.rmdir()
            plan.unlink()
        for name in (_DRAFT, _SPENT, staging_name(_RENAMES)):
            shutil.rmtree(self.work / name, ignore_errors=True)

    def discard(self, part: Path) -> None:
        """Delete a part of the work folder, so that no kill leaves half of it."""
        (self.work / _SPENT).mkdir(exist_ok=True)
        shutil.rmtree(part.rename(self.work / _SPENT / part.name))

    def _listed(self) -> dict[str, str | None]:
        """Return our files that are still there, with the checksums that they had when written, if those are known."""
        files: dict[str, str | None] = {}
        if self._manifest.exists():
            files = load_record(self._manifest).get("files", {})
        elif (self.folder / self.product.record).is_file():
            files = dict.fromkeys(self.product.unlisted(self.folder))
        return {name: known for name, known in files.items() if _is_inside(name) and (self.folder / name).is_file()}

    def _keeping_places(self, leaving: dict[str, str | None], new: dict[str, str]) -> dict[str, Path]:
        """Return a place under earlier/N for each leaving file, or nothing if deleting them all loses nothing."""
        if all(
            (known == new.get(name) or not re.fullmatch(self.product.results, name))
            and known == checksum(self.folder / name)
            for name, known in leaving.items()
        ):
            return {}
        kept = next(
            f"{EARLIER}/{number}"
            for number in count(1)
            if not any((self.folder / top / EARLIER / str(number)).exists() for top in ("", PRIVATE))
        )
        if self.product.unlisted_private and None in leaving.values():
            kept = f"{PRIVATE}/{kept}"
        self._check_folders(kept)
        examples = ", ".join([*leaving][:3]) + (" and more" if len(leaving) > 3 else "")
        log.info("Keeping the earlier %s in %s", examples, self.folder / kept)
        private = self.folder / PRIVATE / kept.removeprefix(f"{PRIVATE}/")
        return {
            name: private / name.removeprefix(f"{PRIVATE}/")
            if name.startswith(f"{PRIVATE}/")
            else self.folder / kept / name
            for name in leaving
        }

    def _check_folders(self, name: str) -> None:
        for parent in Path(name).parents:
            if os.path.lexists(self.folder / parent) and not (self.folder / parent).is_dir():
                raise self._in_the_way(parent)

    def _in_the_way(self, name: str | Path) -> InputError:
        return InputError(
            f"{self.folder / name} exists and was not written by this command; move it, or choose another --out"
        )


def _is_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts


@contextmanager
def open_output(folder: str | os.PathLike[str], product: Product, *, inputs: Collection[Path] = ()) -> Iterator[Output]:
    """Lock a folder for a product. If nothing is published or left in the work folder, no trace remains."""
    output = Output(Path(folder).absolute(), product, inputs)
    if output.folder.exists() and not output.folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder")
    made = [output.work.parent] * bool(product.work) + [output.folder] * (not output.folder.exists())
    try:
        with (
            naming_full_disk(output.folder),
            locked(output.work, guarding=Path(folder) / ("" if product.work else product.record)),
        ):
            output.settle()
            try:
                yield output
            finally:
                if not (output.work / _RENAMES).exists():
                    output.settle()
    finally:
        for path in made:
            with suppress(OSError):
                path.rmdir()


@contextmanager
def publishing(folder: str | os.PathLike[str], product: Product, *, inputs: Collection[Path] = ()) -> Iterator[Path]:
    """Yield a folder to fill, and publish its files if the block succeeds."""
    with open_output(folder, product, inputs=inputs) as output:
        output.draft.mkdir()
        yield output.draft
        output.publish()

"""A finished scan, as Python has it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gwas_mcei.errors import InputError
from gwas_mcei.files.checksums import checksum
from gwas_mcei.files.publishing import publishing
from gwas_mcei.files.records import Record, save_record
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.results.cis import cis_table, write_cis_table
from gwas_mcei.results.files import read_results, write_table
from gwas_mcei.results.folder import CONFOUNDERS, DATASET, RUN_RECORD, SCAN, dataset_counts, is_cis
from gwas_mcei.results.gene_map import GeneMap
from gwas_mcei.results.writer import write_frame


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """A table for each trait, each sample's z, the contents of run.json, and the folder if the scan was given one."""

    results: Mapping[str, pd.DataFrame]
    confounders: pd.DataFrame
    run: Record
    folder: Path | None = None
    genotypes: Genotypes | None = None
    genes: GeneMap | None = None

    def __repr__(self) -> str:
        names = list(self.results)
        traits = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
        sizes = f"{self.run['samples']['analysed']:,} samples, {self.run['variants']['selected']:,} variants"
        return f"<Scan of {traits} by {self.run['options']['method']}: {sizes}>"

    @property
    def cis(self) -> pd.DataFrame | None:
        """Return each trait's best variant, if the scan was given `cis_window`."""
        return cis_table(self.run) if is_cis(self.run) else None

    def save(self, out: str | Path) -> Path:
        """Write the scan to a folder, without a report."""
        with publishing(out, SCAN) as draft:
            traits = self.run["traits"]
            counts = dataset_counts(traits.values()) if self.run["options"].get("out_format") == DATASET else None
            for name, frame in self.results.items():
                write_frame(draft / traits[name]["file"], frame, name, counts)
            write_table(self.confounders, draft / CONFOUNDERS)
            write_cis_table(self.run, draft)
            save_record(self.run, draft / RUN_RECORD)
        return Path(out)


class ResultFiles(Mapping[str, pd.DataFrame]):
    """Each trait's results, read from its file when asked for."""

    def __init__(
        self, paths: dict[str, Path], checksums: dict[str, str], read: Callable[[Path], pd.DataFrame] = read_results
    ) -> None:
        self._paths, self._checksums, self._read = paths, checksums, read

    def __getitem__(self, trait: str) -> pd.DataFrame:
        path = self._paths[trait]
        if not path.is_file() or checksum(path) != self._checksums[path.name]:
            raise InputError(f"{path} has changed since this scan wrote it; a later scan keeps it under earlier/")
        return self._read(path)

    def __contains__(self, trait: object) -> bool:
        return trait in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def __repr__(self) -> str:
        return f"<results of {', '.join(self)}>"

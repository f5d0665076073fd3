"""A finished scan, as Python has it."""

import html
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import polars as pl

from gwas_mcei.errors import InputError
from gwas_mcei.files.checksums import checksum
from gwas_mcei.files.publishing import publishing
from gwas_mcei.files.records import Record, save_record
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.results.cis import cis_table, write_cis_table
from gwas_mcei.results.files import read_results, write_table
from gwas_mcei.results.folder import CONFOUNDERS, DATASET, RUN_RECORD, SCAN, dataset_counts, is_cis
from gwas_mcei.results.gene_map import GeneMap
from gwas_mcei.results.leads import Clumping, Columns, among_samples, clump_hits
from gwas_mcei.results.summaries import leads_table, traits_table
from gwas_mcei.results.tally import Hits
from gwas_mcei.results.thresholds import scan_threshold
from gwas_mcei.results.trait_leads import LOG_P, MAIN, POSITION, TraitLeads, TraitRows, tests_of
from gwas_mcei.results.writer import write_frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_TRAITS = 10
_SHOWN_COLUMNS = ["type", "n", "cases", "events", "heritability", "lambda_gc"]


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """A table for each trait, each sample's z, the contents of run.json, and the folder if the scan was given one.

    Its leads and plots are worked out when asked for, at the scan's `threshold` and with its `genes`.
    """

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

    def _repr_html_(self) -> str:
        shown = dict(islice(self.run["traits"].items(), SHOWN_TRAITS))
        table = pd.DataFrame.from_dict(shown, orient="index").reindex(columns=_SHOWN_COLUMNS).dropna(axis=1, how="all")
        text = table.to_html(na_rep="", float_format=lambda value: f"{value:.0f}" if value % 1 == 0 else f"{value:.3f}")
        parts = ".results[trait], .traits, .leads, .manhattan(trait), .qq(trait), .region(trait, snp)"
        return f"<p><b>{html.escape(repr(self)[1:-1])}</b></p>{text}<p><code>{parts}</code></p>"

    @property
    def traits(self) -> pd.DataFrame:
        """Return a row for each trait, as in summary/traits.tsv."""
        return traits_table([self._leads_of(name, MAIN) for name in self.results], self.genes)

    @property
    def leads(self) -> pd.DataFrame:
        """Return every trait's significant leads, as in summary/leads.tsv."""
        tests = [self._leads_of(name, test) for name in self.results for test in tests_of(self.run)]
        return leads_table(tests, self.genes)

    def manhattan(self, trait: str | None = None, *, test: str = MAIN) -> "Figure":
        """Draw a trait along the genome. `test` may be "interaction"."""
        from gwas_mcei.results import pictures

        with self._drawing(trait, test) as (own, points):
            return pictures.manhattan(own, points, self.genes)

    def qq(self, trait: str | None = None, *, test: str = MAIN) -> "Figure":
        """Draw a trait's p-values against those of no association."""
        from gwas_mcei.results import pictures

        with self._drawing(trait, test) as (own, points):
            if not len(logs := own.rows.every_test(points)):
                raise InputError("a QQ plot of the interaction needs every row; scan without max_p")
            return pictures.qq(own, logs)

    def region(self, trait: str | None = None, snp: str | None = None, *, test: str = MAIN) -> "Figure":
        """Draw the region around a variant, by default the trait's strongest, with LD and any genes."""
        from gwas_mcei.results import pictures

        with self._drawing(trait, test) as (own, points):
            named = pl.col(LOG_P) == own.strongest if snp is None else pl.col("snp") == snp
            if not len(rows := own.rows.where(named & pl.col(LOG_P).is_not_null() & (pl.col(POSITION) > 0))):
                raise InputError(f"{snp or 'the strongest variant'} has no test of {own.name}, or no position")
            lead = rows.row(0, named=True)
            locus = lead, pictures.stretch_around(own, lead, points, 1000 * Clumping.kb)
            (figure,) = pictures.regions(own, [locus], self._analysed, self.genes)
        assert figure is not None
        return figure

    @contextmanager
    def _drawing(self, trait: str | None, test: str) -> Iterator[tuple[TraitLeads, pl.DataFrame]]:
        from gwas_mcei.plots.figures import figure_style

        if trait not in self.results and (trait is not None or len(self.results) > 1):
            raise InputError(f"name one of the scan's traits: {', '.join(islice(self.results, 20))}")
        if test not in tests_of(self.run):
            raise InputError(f"test must be {' or '.join(tests_of(self.run))} for this scan, not {test}")
        own = self._leads_of(trait or next(iter(self.results)), test)
        if not len(points := own.rows.points()):
            raise InputError(f"{own.name} has no tested variant to draw")
        with figure_style("png"):
            yield own, points

    def _leads_of(self, name: str, test: str) -> TraitLeads:
        def clumper(_: TraitRows, hits: Hits, __: float) -> tuple[Columns, bool]:
            return clump_hits(hits.table, Clumping(), self._analysed if len(hits.table) else None)

        if (name, test) not in self._found:
            source = self.results.path(name) if isinstance(self.results, ResultFiles) else self.results[name]
            rows = TraitRows(self.run, name, source, test)
            self._found[name, test] = TraitLeads.find(rows, scan_threshold(self.run), clumper)
        return self._found[name, test]

    @cached_property
    def _found(self) -> dict[tuple[str, str], TraitLeads]:
        return {}

    @cached_property
    def _analysed(self) -> Genotypes | None:
        return self.genotypes and among_samples(self.genotypes, self.confounders["IID"])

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
        return self._read(self.path(trait))

    def path(self, trait: str) -> Path:
        """Return a trait's file, if it is still the one that was written."""
        path = self._paths[trait]
        if not path.is_file() or checksum(path) != self._checksums[path.name]:
            raise InputError(f"{path} has changed since this scan wrote it; a later scan keeps it under earlier/")
        return path

    def __contains__(self, trait: object) -> bool:
        return trait in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def __repr__(self) -> str:
        return f"<results of {', '.join(self)}>"

"""The report of a finished scan: one page, its figures, and the lead variants."""

import hashlib
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.formats import open_genotypes
from gwas_mcei.genotypes.source import Genotypes, MemoryReader
from gwas_mcei.progress import progress_bar
from gwas_mcei.results import association_plots, model_plots
from gwas_mcei.results.figures import figure_style, save_figure
from gwas_mcei.results.files import COLUMNS, STATUSES, format_p, read_chunks, read_table, to_pandas, write_table
from gwas_mcei.results.folder import CONFOUNDERS, REPORT, Record, load_record, load_run, save_record, trait_stem
from gwas_mcei.results.genome import genome_axis
from gwas_mcei.results.inflation import lambda_gc
from gwas_mcei.results.leads import MAX_LEADS, SIGNIFICANT, SUGGESTIVE, Clumping, check_threshold, clump, genotype_rows
from gwas_mcei.results.rendering import write_page
from gwas_mcei.tables.labels import load_labels
from gwas_mcei.tables.text import TableSource

log = logging.getLogger(__name__)

# With more traits than this, the page shows smaller pictures and fewer leads of each.
_FEW_TRAITS = 12
_LD_RECORD = "clumped.json"
_COMPANION = re.compile(r"\.(bim|fam|pvar|psam|sample|bgi)(\.gz|\.zst)?$")


@dataclass(frozen=True, eq=False)
class _Section:
    """What the page shows of one trait."""

    name: str
    stem: str
    record: Record
    tested: int
    strongest: float
    leads: pd.DataFrame
    significant: int
    by_ld: bool
    manhattan: str = ""
    qq: str = ""


def report(
    folder: str | Path,
    *,
    genotypes: Genotypes | None = None,
    labels: TableSource | None = None,
    label_name: str | None = None,
    threshold: float = SIGNIFICANT,
    clump_r2: float = 0.1,
    clump_kb: float = 5000,
    figure_format: str = "png",
) -> Path:
    """Write report.html, figures/ and leads/ in a scan's folder, and return the page's path.

    Leads are clumped by LD in `genotypes`. Without them, saved leads are reused or the scan's inputs reopened; if those
    are gone, distance decides. `labels` is a sample table whose column `label_name` colours the confounder.
    """
    folder = Path(folder)
    check_threshold(threshold)
    clumping = Clumping(max(threshold, SUGGESTIVE), clump_r2, clump_kb)
    run = load_run(folder)
    samples = read_table(folder / CONFOUNDERS, text=("FID", "IID", "label")).rename(
        columns={"FID": "fid", "IID": "iid"}
    )
    colours = _labels(samples, labels, label_name)
    finder = _LeadFinder(folder / "leads", clumping, cache(lambda: _analysed_genotypes(run, samples, genotypes)))
    few = len(run["traits"]) <= _FEW_TRAITS
    sections = []
    with figure_style(figure_format), progress_bar("Report", len(run["traits"])) as bar:
        for name, record in run["traits"].items():
            sections.append(_section(folder, name, record, finder, threshold, figure_format, 200 if few else 110))
            bar.update()
        figures = {
            kind: save_figure(figure, folder / "figures" / f"{kind}.{figure_format}", page_dpi=200 if few else 110)
            for kind, figure in model_plots.model_figures(
                run, samples.filter(regex=r"^z\d+$").to_numpy(), colours
            ).items()
        }
    write_page(
        "report.html",
        folder / REPORT,
        run=run,
        sources=[path.name for path in _sources(run)],
        traits=sections,
        figures=figures,
        warnings=_warnings(run, sections),
        statuses=[status for status in STATUSES if any(one.record["status_counts"].get(status) for one in sections)],
        threshold=threshold,
        clumping=clumping,
        lead_rows=50 if few else 5,
    )
    log.info("Wrote %s", folder / REPORT)
    return folder / REPORT


def _labels(samples: pd.DataFrame, labels: TableSource | None, label_name: str | None) -> pd.Series | None:
    if labels is not None:
        cohort = Genotypes(samples, pd.DataFrame(), MemoryReader(np.empty((0, len(samples)), np.float32)))
        samples = samples.assign(label=load_labels(labels, cohort, name=label_name))
    elif label_name is not None:
        raise InputError("--label-name needs --labels, the file that has that column")
    return samples["label"].mask(samples["label"].isin(["NA", ""])) if "label" in samples else None


def _sources(run: Record) -> list[Path]:
    """Return the paths that open the genotypes, from the list of every file that the scan read."""
    files = [Path(name) for name in run["inputs"]["genotypes"] if not _COMPANION.search(name)]
    folders = (file.parent if file.name in ("zarr.json", ".zarray") else file for file in files)
    return [path.parent if path.name == "call_genotype" else path for path in folders]


def _analysed_genotypes(run: Record, samples: pd.DataFrame, genotypes: Genotypes | None) -> Genotypes | None:
    """Return the genotypes of the scan's samples, or None if they can no longer be had."""
    if genotypes is None:
        sample_files = [name for name in run["inputs"]["genotypes"] if name.endswith(".sample")]
        try:
            genotypes = open_genotypes(_sources(run), sample_file=sample_files[0] if sample_files else None)
        except (InputError, OSError) as error:
            log.warning("Clumping by distance, since the genotypes cannot be opened: %s", error)
            return None
    analysed = np.flatnonzero(genotypes.samples["iid"].isin(samples["iid"]))
    return genotypes.select_samples(analysed) if len(analysed) else None


class _LeadFinder:
    """Clumps and saves each trait's leads. A digest of what it clumped by LD tells when saved leads still hold."""

    def __init__(self, folder: Path, clumping: Clumping, genotypes: Callable[[], Genotypes | None]) -> None:
        self.folder, self.clumping, self.genotypes = folder, clumping, genotypes
        self.digests = load_record(folder / _LD_RECORD).get("digests", {}) if (folder / _LD_RECORD).is_file() else {}

    def find(self, stem: str, hits: pl.DataFrame) -> tuple[pd.DataFrame, bool]:
        """Return the leads, and whether LD decided them."""
        path = self.folder / f"{stem}.tsv"
        if path.is_file() and self.digests.get(stem) == self._digest(hits, path):
            return read_table(path, text=[name for name, kind in COLUMNS.items() if kind == pl.String]), True
        table = to_pandas(hits)
        genotypes = self.genotypes() if len(hits) else None
        rows = None if genotypes is None else genotype_rows(table, genotypes)
        leads = clump(table, self.clumping, None if rows is None else genotypes, rows)
        write_table(leads.assign(p_value=[format_p(value, digits=6) for value in leads["neg_log_10_p_value"]]), path)
        if rows is not None:
            self.digests[stem] = self._digest(hits, path)
            save_record({"digests": self.digests}, self.folder / _LD_RECORD)
        return leads, rows is not None or not len(hits)

    def _digest(self, hits: pl.DataFrame, path: Path) -> str:
        settings = f"{self.clumping.r2:g} {self.clumping.kb:g}"
        return hashlib.sha256((settings + hits.write_csv()).encode() + path.read_bytes()).hexdigest()


def _section(
    folder: Path, name: str, record: Record, finder: _LeadFinder, threshold: float, figure_format: str, page_dpi: int
) -> _Section:
    stem, log_p = trait_stem(record), pl.col("neg_log_10_p_value")
    point_parts, hit_parts = [], []
    for chunk in read_chunks(folder / record["file"]):
        chunk = chunk.filter(log_p.is_not_null())
        chromosome = pl.col("chromosome").cast(pl.Categorical)
        point_parts.append(chunk.select(chromosome, "base_pair_location", log_p.cast(pl.Float32)))
        hit_parts.append(chunk.filter(log_p > -np.log10(finder.clumping.p)).drop("status"))
    points = pl.concat(point_parts)
    leads, by_ld = finder.find(stem, pl.concat(hit_parts))
    significant = leads[leads["neg_log_10_p_value"] > -np.log10(threshold)]
    logs = points["neg_log_10_p_value"].to_numpy()
    pictures = {}
    if len(logs):
        axis = genome_axis(points["chromosome"], points["base_pair_location"].to_numpy())
        # p may be 0, whose logarithm has no place on an axis.
        heights = np.nan_to_num(logs, posinf=logs.max(where=np.isfinite(logs), initial=324))
        drawn = {
            "manhattan": association_plots.manhattan(
                axis,
                heights,
                title=name,
                threshold=threshold,
                leads=_lead_points(significant, points),
            ),
            "qq": association_plots.qq(
                {name: heights}, title=f"\N{GREEK SMALL LETTER LAMDA} GC = {lambda_gc(logs):.3f}"
            ),
        }
        for kind, figure in drawn.items():
            pictures[kind] = save_figure(
                figure, folder / "figures" / f"{kind}-{stem}.{figure_format}", page_dpi=page_dpi
            )
    strongest = logs.max() if len(logs) else np.nan
    return _Section(name, stem, record, len(logs), strongest, leads, len(significant), by_ld, **pictures)


def _lead_points(leads: pd.DataFrame, points: pl.DataFrame) -> dict[int, str]:
    """Return the leads' names by their index among the points. A position may be shared, so the p-value decides."""
    keys, log_p = ["chromosome", "base_pair_location"], "neg_log_10_p_value"
    strong = points.with_row_index("index").filter(pl.col(keys[1]).is_in(leads[keys[1]].tolist()))
    found = leads.merge(to_pandas(strong), on=keys, suffixes=("", "_point"))
    found = found[np.isclose(found[log_p], found[f"{log_p}_point"], rtol=1e-6)].drop_duplicates([*keys, "snp"])
    return dict(zip(found["index"], found["snp"], strict=True))


def _warnings(run: Record, sections: list[_Section]) -> list[str]:
    warnings = [*run.get("warnings", [])]
    warnings += [f"{name} was not scanned: {why}" for name, why in run.get("skipped_traits", {}).items()]
    if not all(section.by_ld for section in sections):
        warnings.append(
            "The genotypes could not be read, so leads were chosen by distance and not by LD. "
            "Run gwas-mcei report with --genotypes to clump them by LD."
        )
    full = [section.name for section in sections if len(section.leads) == MAX_LEADS]
    return warnings + [f"Only the strongest {MAX_LEADS:,} leads of {name} are listed." for name in full]

"""The report of a finished scan: one page, its figures, and the lead variants."""

import logging
import tempfile
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gwas_mcei.association.statistics import STATUSES
from gwas_mcei.errors import InputError
from gwas_mcei.files.publishing import Output, open_output
from gwas_mcei.files.records import Record
from gwas_mcei.genotypes.formats import open_genotypes
from gwas_mcei.genotypes.formats.registry import main_paths
from gwas_mcei.genotypes.source import Genotypes, MemoryReader
from gwas_mcei.outcome.families import FAMILIES
from gwas_mcei.pages.lead_files import LeadFinder
from gwas_mcei.pages.rendering import write_page
from gwas_mcei.pages.set_report import publish_set_report
from gwas_mcei.pages.trait_sections import Section, overview_figures, overview_table, read_points, trait_figures
from gwas_mcei.plots import models
from gwas_mcei.plots.figures import draw_figure, figure_style
from gwas_mcei.plots.models import LEAST_POOL
from gwas_mcei.progress import progress_bar
from gwas_mcei.results.cis import FDR, cis_table, discoveries
from gwas_mcei.results.files import read_table, write_table
from gwas_mcei.results.folder import (
    CONFOUNDERS,
    OVERVIEW,
    REPORT,
    RUN_RECORD,
    SCAN,
    find_confounders,
    is_cis,
    load_run,
)
from gwas_mcei.results.gene_map import GeneMap
from gwas_mcei.results.leads import MAX_LEADS, SUGGESTIVE, Clumping
from gwas_mcei.results.scan import Scan
from gwas_mcei.results.sets import SETS, SETS_RECORD, SETS_REPORT
from gwas_mcei.results.tally import Hits
from gwas_mcei.results.thresholds import Threshold, read_threshold, scan_threshold
from gwas_mcei.tables.labels import load_labels
from gwas_mcei.tables.text import TableSource

log = logging.getLogger(__name__)

# The page lists the strongest of more traits than this, and as many warnings; its tables and run.json have them all.
MOST_LISTED, MOST_WARNINGS = 500, 30


@dataclass(frozen=True)
class Drawing:
    """The settings of a report."""

    threshold: Threshold | None = None
    clump_r2: float = 0.1
    clump_kb: float = 5000
    figure_format: str = "png"
    top: int = 12


def report(
    folder: str | Path | Scan,
    *,
    genotypes: Genotypes | None = None,
    labels: TableSource | None = None,
    label_name: str | None = None,
    threshold: Threshold | None = None,
    clump_r2: float = Drawing.clump_r2,
    clump_kb: float = Drawing.clump_kb,
    figure_format: str = Drawing.figure_format,
    top: int = Drawing.top,
) -> Path:
    """Write report.html, figures/ and leads/ in a scan's folder, and return the page's path.

    Leads are clumped by LD in `genotypes`. Without them, saved leads are reused or the scan's inputs reopened; if those
    are gone, distance decides. `labels` is a sample table whose column `label_name` colours the confounder.
    The `top` traits with the least p-values get figures of their own.
    A `Scan` that has no folder is first saved in a new temporary one. Gene tests get a page of their own, under sets/.
    """
    if isinstance(folder, Scan):
        folder = folder.folder or folder.save(tempfile.mkdtemp(prefix="gwas-mcei-"))
    inputs = [Path(labels)] if isinstance(labels, str | Path) else []
    if Path(folder, SETS_RECORD).is_file():
        with open_output(folder, SETS) as output:
            publish_set_report(output, figure_format)
        if not Path(folder, RUN_RECORD).exists():
            return Path(folder, SETS_REPORT)
    with open_output(folder, SCAN, inputs=inputs) as output:
        drawing = Drawing(threshold, clump_r2, clump_kb, figure_format, top)
        publish_report(output, drawing, genotypes=genotypes, labels=labels, label_name=label_name)
    return Path(folder, REPORT)


def publish_report(
    output: Output,
    drawing: Drawing,
    *,
    genotypes: Genotypes | None,
    labels: TableSource | None = None,
    label_name: str | None = None,
    genes: GeneMap | None = None,
    hits: Mapping[str, Hits] | None = None,
) -> None:
    """Add the report to a scan's folder, which the caller has locked. A trait's `hits` spare reading its file."""
    folder, draft = output.folder, output.draft
    if drawing.top < 0:
        raise InputError(f"--top must not be negative, as {drawing.top} is")
    clumping = Clumping(SUGGESTIVE, drawing.clump_r2, drawing.clump_kb)
    run, samples = load_run(folder), pd.DataFrame({"fid": [], "iid": []})
    rule = scan_threshold(run) if drawing.threshold is None else read_threshold(drawing.threshold)
    output.check_room([REPORT], adding=True)
    if confounders := find_confounders(folder):
        samples = read_table(confounders, text=("FID", "IID", "label")).rename(columns={"FID": "fid", "IID": "iid"})
    elif labels is not None:
        raise InputError(f"--labels needs the scan's samples, but {folder} has no {CONFOUNDERS}")
    colours = _labels(samples, labels, label_name, run["options"].get("id_column"))
    finder = LeadFinder(output, clumping, cache(lambda: _analysed_genotypes(run, samples, genotypes)))
    sections, few = [], len(run["traits"]) <= drawing.top
    with progress_bar("Leads", len(run["traits"])) as bar:
        for name in run["traits"]:
            sections.append(Section.of(folder, run, name, (hits or {}).get(name), finder, rule))
            bar.update()
    finder.save_digests()
    threshold = float(f"{np.median([section.threshold for section in sections]):.3g}")
    write_table(overview_table(sections), draft / OVERVIEW)
    listed = sections if few else sorted(sections, key=lambda section: -section.strength)[:MOST_LISTED]
    drawn, warnings = listed[: drawing.top], _warnings(run, sections)
    cis = cis_table(run) if is_cis(run) else None
    with figure_style(drawing.figure_format), ThreadPoolExecutor(1) as helper:

        def save(figures: dict[str, Figure], ending: str = "") -> dict[str, Future[str]]:
            paths = {kind: draft / "figures" / f"{kind}{ending}.{drawing.figure_format}" for kind in figures}
            dpi = 200 if few or not ending else 130
            return {kind: helper.submit(draw_figure(figures[kind], paths[kind], page_dpi=dpi)) for kind in figures}

        upcoming = (helper.submit(read_points, folder / section.record["file"]) for section in drawn)
        points, z = next(upcoming, None), samples.filter(regex=r"^z\d+$").to_numpy()
        traits = {section.name: section.record for section in drawn}
        figures = save(models.model_figures(run.get("confounder") or {}, traits, z, colours))
        figures |= save({} if few else overview_figures(sections, threshold, cis))
        pictures, max_p = {}, run["options"].get("max_p")
        with progress_bar("Figures", len(drawn)) as bar:
            for section in drawn:
                assert points is not None
                own, points = points.result(), next(upcoming, None)
                pictures[section.name] = save(trait_figures(section, own, genes, max_p), f"-{section.stem}")
                bar.update()
    write_page(
        "report.html",
        draft / REPORT,
        run=run,
        sources=[path.name for path in main_paths(run["inputs"]["genotypes"])],
        traits=sections,
        listed=listed,
        windows=None if cis is None else cis.set_index("trait").to_dict("index"),
        discoveries=None if cis is None else discoveries(run),
        fdr=FDR,
        drawn=drawn,
        figures=_finished(figures),
        pictures={name: _finished(own) for name, own in pictures.items()},
        warnings=warnings[:MOST_WARNINGS],
        more_warnings=len(warnings[MOST_WARNINGS:]),
        families=FAMILIES,
        statuses=[status for status in STATUSES if any(one.record["status_counts"].get(status) for one in listed)],
        threshold=threshold,
        clumping=clumping,
        lead_rows=50 if few else 5,
        least_pool=LEAST_POOL,
        sets_page=SETS_REPORT if (folder / SETS_REPORT).is_file() else None,
    )
    output.publish(adding=True)
    log.info("Wrote %s", folder / REPORT)


def _finished(pictures: dict[str, Future[str]]) -> dict[str, str]:
    return {kind: picture.result() for kind, picture in pictures.items()}


def _labels(
    samples: pd.DataFrame, labels: TableSource | None, label_name: str | None, id_column: str | None
) -> pd.Series | None:
    if labels is not None:
        cohort = Genotypes(samples, pd.DataFrame(), MemoryReader(np.empty((0, len(samples)), np.float32)))
        samples = samples.assign(label=load_labels(labels, cohort, name=label_name, id_column=id_column))
    elif label_name is not None:
        raise InputError("--label-name needs --labels, the file that has that column")
    return samples["label"].mask(samples["label"].isin(["NA", ""])) if "label" in samples else None


def _analysed_genotypes(run: Record, samples: pd.DataFrame, genotypes: Genotypes | None) -> Genotypes | None:
    """Return the genotypes of the scan's samples, or None if they can no longer be had."""
    if genotypes is None:
        files = run["inputs"]["genotypes"]
        sample_files = [name for name in files if name.endswith(".sample")]
        try:
            genotypes = open_genotypes(main_paths(files), sample_file=sample_files[0] if sample_files else None)
        except (InputError, OSError) as error:
            log.warning("Clumping by distance, since the genotypes cannot be opened: %s", error)
            return None
    if samples.empty:  # The folder was shared without its samples.
        return genotypes
    analysed = np.flatnonzero(genotypes.samples["iid"].isin(samples["iid"]))
    return genotypes.select_samples(analysed) if len(analysed) else None


def _warnings(run: Record, sections: list[Section]) -> list[str]:
    skipped = [f"Skipped trait {name}: {why}" for name, why in run.get("skipped_traits", {}).items()]
    warnings = list(dict.fromkeys([*run.get("warnings", []), *skipped]))
    if not all(section.by_ld for section in sections):
        warnings.insert(
            0,
            "The genotypes could not be read, so leads were chosen by distance and not by LD. "
            "Run gwas-mcei report with --genotypes to clump them by LD.",
        )
    full = [section.name for section in sections if section.n_leads == MAX_LEADS]
    return warnings + [f"Only the strongest {MAX_LEADS:,} leads of {name} are listed." for name in full]

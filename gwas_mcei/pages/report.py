"""The report of a finished scan: one page, its figures, and the lead variants."""

import logging
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from gwas_mcei.association.statistics import STATUSES
from gwas_mcei.errors import InputError
from gwas_mcei.files.publishing import Output, open_output
from gwas_mcei.files.records import Record
from gwas_mcei.genotypes.chromosomes import canonical
from gwas_mcei.genotypes.formats import open_genotypes
from gwas_mcei.genotypes.formats.registry import main_paths
from gwas_mcei.genotypes.source import Genotypes, MemoryReader
from gwas_mcei.outcome.families import FAMILIES
from gwas_mcei.pages.gallery import Gallery
from gwas_mcei.pages.lead_files import LeadFinder
from gwas_mcei.pages.overview import loci_figure, overview_figures
from gwas_mcei.pages.rendering import write_page
from gwas_mcei.pages.set_report import publish_set_report
from gwas_mcei.plots import models
from gwas_mcei.plots.figures import figure_style
from gwas_mcei.plots.models import LEAST_POOL
from gwas_mcei.progress import progress_bar
from gwas_mcei.results.cis import FDR, cis_table, discoveries
from gwas_mcei.results.files import read_table
from gwas_mcei.results.folder import (
    CONFOUNDERS,
    LEADS_TABLE,
    OVERVIEW,
    REPORT,
    RUN_RECORD,
    SCAN,
    SIGNALS_TABLE,
    effect_caveat,
    find_confounders,
    is_cis,
    load_run,
)
from gwas_mcei.results.gene_map import GeneMap
from gwas_mcei.results.leads import MAX_LEADS, Clumping, among_samples
from gwas_mcei.results.scan import Scan
from gwas_mcei.results.sets import SETS, SETS_RECORD, SETS_REPORT
from gwas_mcei.results.signals import load_signals_record, read_signals, signal_files
from gwas_mcei.results.summaries import leads_table, signals_table, traits_table, write_summary
from gwas_mcei.results.tally import Hits
from gwas_mcei.results.thresholds import Threshold, effective_line, effective_tests, read_threshold, scan_threshold
from gwas_mcei.results.trait_leads import TraitLeads, TraitRows, tests_of
from gwas_mcei.tables.labels import load_labels
from gwas_mcei.tables.text import TableSource

log = logging.getLogger(__name__)

# The page lists the strongest of more traits than this, and as many warnings; its tables and run.json have them all.
MOST_LISTED, MOST_WARNINGS = 500, 30


@dataclass(frozen=True)
class Drawing:
    """The settings of a report. Without a `threshold`, the scan's holds."""

    threshold: Threshold | None = None
    clump_r2: float = Clumping.r2
    clump_kb: float = Clumping.kb
    figure_format: str = "png"
    top: int = 12
    regions: int | None = None

    def __post_init__(self) -> None:
        for name, count in ("top", self.top), ("regions", self.regions or 0):
            if count < 0:
                raise InputError(f"--{name} must not be negative, as {count} is")


def report(
    folder: str | Path | Scan,
    *,
    genotypes: Genotypes | None = None,
    genes: str | Path | None = None,
    labels: TableSource | None = None,
    label_name: str | None = None,
    threshold: Threshold | None = None,
    clump_r2: float = Drawing.clump_r2,
    clump_kb: float = Drawing.clump_kb,
    figure_format: str = Drawing.figure_format,
    top: int = Drawing.top,
    regions: int | None = None,
) -> Path:
    """Write report.html, figures/, leads/ and summary/ in a scan's folder, and return the page's path.

    Leads are clumped by LD in `genotypes`. Without them, saved leads are reused or the scan's inputs reopened; if those
    are gone, distance decides. `genes` is a GFF3, GTF or BED, and `threshold` a p-value, "bonferroni", "effective" or
    "fdr"; both default to the scan's. `labels` is a sample table whose column `label_name` colours the confounder.
    The `top` traits with the least p-values get figures of their own, with up to `regions` regional plots each.
    A `Scan` that has no folder is first saved in a new temporary one. Gene tests get a page of their own, under sets/.
    """
    drawing = Drawing(threshold, clump_r2, clump_kb, figure_format, top, regions)
    if isinstance(folder, Scan):
        genotypes = genotypes or folder.genotypes
        folder = folder.folder or folder.save(tempfile.mkdtemp(prefix="gwas-mcei-"))
    inputs = [Path(given) for given in (labels, genes) if isinstance(given, str | Path)]
    if Path(folder, SETS_RECORD).is_file():
        with open_output(folder, SETS) as output:
            publish_set_report(output, figure_format)
        if not Path(folder, RUN_RECORD).exists():
            return Path(folder, SETS_REPORT)
    with open_output(folder, SCAN, inputs=inputs) as output:
        publish_report(output, drawing, genotypes=genotypes, genes=genes, labels=labels, label_name=label_name)
    return Path(folder, REPORT)


def publish_report(
    output: Output,
    drawing: Drawing,
    *,
    genotypes: Genotypes | None,
    genes: GeneMap | str | Path | None = None,
    labels: TableSource | None = None,
    label_name: str | None = None,
    hits: Mapping[str, Hits] | None = None,
) -> None:
    """Add the report to a scan's folder, which the caller has locked. A trait's `hits` spare reading its file."""
    folder, draft = output.folder, output.draft
    clumping = Clumping(r2=drawing.clump_r2, kb=drawing.clump_kb)
    run, samples = load_run(folder), pd.DataFrame({"fid": [], "iid": []})
    rule = scan_threshold(run) if drawing.threshold is None else read_threshold(drawing.threshold)
    output.check_room([REPORT], adding=True)
    if confounders := find_confounders(folder):
        samples = read_table(confounders, text=("FID", "IID", "label")).rename(columns={"FID": "fid", "IID": "iid"})
    elif labels is not None:
        raise InputError(f"--labels needs the scan's samples, but {folder} has no {CONFOUNDERS}")
    colours = _labels(samples, labels, label_name, run["options"].get("id_column"))
    finder = LeadFinder(output, clumping, cache(lambda: _analysed_genotypes(run, samples, genotypes)))
    tests = _find_leads(folder, run, rule, finder, hits or {})
    traits, every_test = [own[0] for own in tests.values()], list(chain.from_iterable(tests.values()))
    genes = genes if isinstance(genes, GeneMap) else _read_genes(genes, run, every_test)
    leads, signals = leads_table(every_test, genes), signals_table(traits, genes)
    for name, table in {OVERVIEW: traits_table(traits, genes), LEADS_TABLE: leads, SIGNALS_TABLE: signals}.items():
        if table is not None:
            write_summary(table, draft / name)
    fine_mapping = {} if signals is None else load_signals_record(folder)
    few, cis = len(traits) <= drawing.top, cis_table(run) if is_cis(run) else None
    strength = {name: max(test.strength for test in own) for name, own in tests.items()}
    listed = traits if few else sorted(traits, key=lambda trait: -strength[trait.name])[:MOST_LISTED]
    drawn, warnings = listed[: drawing.top], _warnings(run, every_test, fine_mapping)
    with figure_style(drawing.figure_format), ThreadPoolExecutor(1) as helper:
        gallery = Gallery(draft / "figures", drawing.figure_format, helper, trait_dpi=200 if few else 130)
        sections = gallery.sections(
            [test for trait in drawn for test in tests[trait.name]], genes, finder, drawing.regions
        )
        records, z = {trait.name: trait.record for trait in drawn}, samples.filter(regex=r"^z\d+$").to_numpy()
        overall = models.model_figures(run.get("confounder") or {}, records, z, colours)
        stretches = run.get("stretches") or gallery.stretches
        overall |= {} if few else overview_figures(traits, cis, stretches)
        if len(every_test) > 1 and len(leads) and cis is None:
            overall["loci"] = loci_figure(leads, stretches)
        figures = {kind: gallery.save(figure, kind) for kind, figure in overall.items()}
    write_page(
        "report.html",
        draft / REPORT,
        run=run,
        sources=[path.name for path in main_paths(run["inputs"]["genotypes"])],
        traits=traits,
        listed=listed,
        drawn=drawn,
        sections=sections,
        figures={kind: picture.result() for kind, picture in figures.items()},
        windows=None if cis is None else cis.set_index("trait").to_dict("index"),
        discoveries=None if cis is None else discoveries(run),
        fdr=FDR,
        rule=rule,
        study_wide={
            trait.name: (effective_tests(run, trait.name), effective_line(run, trait.name)) for trait in listed
        },
        interactions=sum(test.significant for own in tests.values() for test in own[1:]),
        n_loci=leads["locus"].nunique(),
        signals=signals,
        coverage=fine_mapping.get("options", {}).get("coverage", 0.95),
        genes=genes,
        warnings=warnings[:MOST_WARNINGS],
        more_warnings=len(warnings[MOST_WARNINGS:]),
        families=FAMILIES,
        statuses=[status for status in STATUSES if any(one.record["status_counts"].get(status) for one in listed)],
        caveat=effect_caveat(run),
        clumping=clumping,
        lead_rows=50 if few else 5,
        least_pool=LEAST_POOL,
        sets_page=SETS_REPORT if (folder / SETS_REPORT).is_file() else None,
    )
    # Which of these there are depends on the threshold and the signals, so earlier ones would mislead.
    findings = rf"figures/(loci|(interaction-)?region-.*)\.{drawing.figure_format}|{SIGNALS_TABLE}"
    output.publish(adding=True, outdating=findings)
    log.info("Wrote %s", folder / REPORT)


def _find_leads(
    folder: Path, run: Record, rule: Threshold, finder: LeadFinder, hits: Mapping[str, Hits]
) -> dict[str, list[TraitLeads]]:
    """Return each trait's tests, that of the main effect first."""
    found, fine_mapped = {}, signal_files(folder)
    with progress_bar("Leads", len(run["traits"])) as bar:
        for name, record in run["traits"].items():
            main, *others = (TraitRows(run, name, folder / record["file"], test) for test in tests_of(run))
            signals = read_signals(fine_mapped[name]) if name in fine_mapped else None
            found[name] = [TraitLeads.find(main, rule, finder.find, hits.get(name), signals)]
            found[name] += [TraitLeads.find(rows, rule, finder.find) for rows in others]
            bar.update()
    finder.save_digests()
    return found


def _read_genes(path: str | Path | None, run: Record, tests: list[TraitLeads]) -> GeneMap | None:
    """Read the given genes, or else the scan's if they are still there."""
    if path is None and (path := run["inputs"].get("genes")) and not Path(path).is_file():
        log.warning("The scan's genes are no longer at %s; give --genes to name them", path)
        return None
    labels = {label for test in tests for label in test.leads["chromosome"]}
    labels |= {label for test in tests if test.signals is not None for label in test.signals["chromosome"]}
    labels |= set(run.get("model_chromosomes", [])) - set(map(canonical, labels))
    return None if path is None else GeneMap.read(path, labels, run.get("autosomes"))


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
            log.warning("Going without LD, since the genotypes cannot be opened: %s", error)
            return None
    # A folder that was shared has no samples.
    return genotypes if samples.empty else among_samples(genotypes, samples["iid"])


def _warnings(run: Record, sections: list[TraitLeads], fine_mapping: Record) -> list[str]:
    skipped = [f"Skipped trait {name}: {why}" for name, why in run.get("skipped_traits", {}).items()]
    warnings = list(dict.fromkeys([*run.get("warnings", []), *skipped]))
    if not all(section.by_ld for section in sections):
        warnings.insert(
            0,
            "The genotypes could not be read, so leads were chosen by distance and not by LD. "
            "Run gwas-mcei report with --genotypes to clump them by LD.",
        )
    if fine_mapping and fine_mapping.get("model_id") != run.get("model_id"):
        warnings.insert(0, "The signals come from another model than the scan; give both commands the same inputs.")
    full = [section.title for section in sections if section.n_leads == MAX_LEADS]
    return warnings + [f"Only the strongest {MAX_LEADS:,} leads of {name} are listed." for name in full]

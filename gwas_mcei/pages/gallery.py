"""The report's figures on their way to files and to the page, and each drawn trait's part of the page."""

import re
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from gwas_mcei.files.records import Record
from gwas_mcei.pages.lead_files import LeadFinder, lead_stem
from gwas_mcei.plots.figures import draw_figure
from gwas_mcei.progress import progress_bar
from gwas_mcei.results import pictures
from gwas_mcei.results.gene_map import GeneMap
from gwas_mcei.results.trait_leads import MAIN, POSITION, TraitLeads

# So many loci of a trait are drawn if there are genes or credible sets to show.
REGIONS = 10


@dataclass(frozen=True, eq=False)
class Section:
    """One test of one trait, with its pictures as data URLs. `regions` are by their leads' names."""

    trait: TraitLeads
    plots: dict[str, Future[str]]
    regions: list[tuple[str, Future[str]]]

    @property
    def lead_file(self) -> str:
        return f"leads/{lead_stem(self.trait.rows)}.tsv"


@dataclass(eq=False)
class Gallery:
    """The `helper` reads and compresses while this thread draws. `stretches` are the chromosomes' ends, once seen."""

    folder: Path
    figure_format: str
    helper: Executor
    trait_dpi: int
    stretches: Record = field(default_factory=dict)

    def save(self, figure: Figure, name: str, dpi: int = 200) -> Future[str]:
        return self.helper.submit(draw_figure(figure, self.folder / f"{name}.{self.figure_format}", page_dpi=dpi))

    def sections(
        self, traits: Sequence[TraitLeads], genes: GeneMap | None, finder: LeadFinder, regions: int | None
    ) -> list[Section]:
        upcoming = (self.helper.submit(trait.rows.points) for trait in traits)
        reading, sections = next(upcoming, None), []
        with progress_bar("Figures", len(traits)) as bar:
            for trait in traits:
                assert reading is not None
                points, reading = reading.result(), next(upcoming, None)
                if not self.stretches:
                    ends = points.group_by("chromosome").agg(first=pl.min(POSITION), last=pl.max(POSITION))
                    self.stretches = {name: (first, last) for name, first, last in ends.iter_rows()}
                count = REGIONS * bool(genes or trait.signals is not None) if regions is None else regions
                drawn = self._regions(trait, points, count, genes, finder) if count else []
                sections.append(Section(trait, self._plots(trait, points, genes), drawn))
                bar.update()
        return sections

    def _plots(self, trait: TraitLeads, points: pl.DataFrame, genes: GeneMap | None) -> dict[str, Future[str]]:
        figures = {"manhattan": pictures.manhattan(trait, points, genes)} if len(points) else {}
        if len(logs := trait.rows.every_test(points)):
            figures["qq"] = pictures.qq(trait, logs)
        return {kind: self.save(figure, _name(kind, trait), self.trait_dpi) for kind, figure in figures.items()}

    def _regions(
        self, trait: TraitLeads, points: pl.DataFrame, count: int, genes: GeneMap | None, finder: LeadFinder
    ) -> list[tuple[str, Future[str]]]:
        if not (loci := pictures.strong_loci(trait, points, count, 1000 * finder.clumping.kb)):
            return []
        drawn = []
        for (lead, _), figure in zip(loci, pictures.regions(trait, loci, finder.genotypes(), genes), strict=True):
            if figure is not None:
                place = re.sub(r"\W", "_", lead["chromosome"], flags=re.ASCII)[:40] + f"_{lead[POSITION]}"
                drawn.append((lead["snp"], self.save(figure, f"{_name('region', trait)}-{place}", self.trait_dpi)))
        return drawn


def _name(kind: str, trait: TraitLeads) -> str:
    return ("" if trait.rows.test == MAIN else f"{trait.rows.test}-") + f"{kind}-{trait.stem}"

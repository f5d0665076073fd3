"""A trait's figures: its Manhattan and QQ plots, and the region around a lead."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from gwas_mcei.files.records import Record
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.plots import associations
from gwas_mcei.plots.genome import genome_axis
from gwas_mcei.plots.regions import Region, regional
from gwas_mcei.results.files import to_pandas
from gwas_mcei.results.gene_map import GeneMap
from gwas_mcei.results.inflation import lambda_gc
from gwas_mcei.results.leads import genotype_rows, r_squared
from gwas_mcei.results.thresholds import effective_line
from gwas_mcei.results.trait_leads import LOG_P, MAIN, POSITION, TraitLeads

LAMBDA = "\N{GREEK SMALL LETTER LAMDA} GC"
# A region reaches this far to each side of its lead, and holds at least so many variants.
FLANK_BASES, LEAST_VARIANTS = 250_000, 25
# It also holds the nearby variants that reach this share of the lead's height.
PEAK_SHARE = 0.6
MOST_LD_VARIANTS = 2000
_KEY = ["snp", "chromosome", POSITION]


def heights(logs: np.ndarray) -> np.ndarray:
    """p may be 0, whose logarithm has no place on an axis."""
    return np.nan_to_num(logs, posinf=logs.max(where=np.isfinite(logs), initial=324))


def manhattan(trait: TraitLeads, points: pl.DataFrame, genes: GeneMap | None) -> Figure:
    study_wide = None if trait.record.get("cis") else effective_line(trait.rows.run, trait.name)
    return associations.manhattan(
        genome_axis(points["chromosome"], points[POSITION].to_numpy()),
        heights(points[LOG_P].to_numpy()),
        title=trait.title,
        threshold=trait.threshold,
        study_wide=study_wide,
        leads=_lead_points(trait, points, genes),
        max_p=trait.rows.max_p,
    )


def qq(trait: TraitLeads, logs: np.ndarray) -> Figure:
    inflation = (trait.rows.test == MAIN and trait.record.get("lambda_gc")) or lambda_gc(logs)
    title = "The window" if trait.record.get("cis") else f"{LAMBDA} = {inflation:.3f}"
    return associations.qq({trait.name: heights(logs)}, title=title)


def _lead_points(trait: TraitLeads, points: pl.DataFrame, genes: GeneMap | None) -> dict[int, str]:
    """Return the leads' names by their index among the points. A position may be shared, so the p-value decides."""
    leads, found = trait.first_leads(trait.significant), {}
    strong = points.with_row_index().filter(pl.col(POSITION).is_in([int(lead[POSITION]) for lead in leads]))
    places, chromosomes, positions, logs = (column.to_numpy() for column in strong)
    for lead in leads:
        same = (positions == lead[POSITION]) & np.isclose(logs, lead[LOG_P], rtol=1e-6)
        for place in places[same][chromosomes[same] == lead["chromosome"]][:1]:
            found[int(place)] = (genes and genes.nearest(lead["chromosome"], lead[POSITION])[0]) or lead["snp"]
    return found


def strong_loci(trait: TraitLeads, points: pl.DataFrame, count: int, reach: float) -> list[tuple[Record, range]]:
    """Return up to `count` leads, each with the stretch to draw: those of signals, then those not yet shown."""
    leads = trait.first_leads(trait.significant)
    if trait.signals is not None:
        leads[:0] = trait.signals.drop_duplicates("signal").sort_values(LOG_P, ascending=False).to_dict("records")
    found: list[tuple[Record, range]] = []
    for lead in leads:
        if len(found) == count:
            break
        position = int(lead[POSITION])
        if position > 0 and not any(
            one["chromosome"] == lead["chromosome"] and position in shown for one, shown in found
        ):
            found.append((lead, stretch_around(trait, lead, points, reach)))
    return found


def stretch_around(trait: TraitLeads, lead: Record, points: pl.DataFrame, reach: float) -> range:
    """Return the positions that show a lead's peak, up to `reach` bases away, and its credible set."""
    centre = int(lead[POSITION])
    near = points.filter(pl.col("chromosome") == lead["chromosome"], (pl.col(POSITION) - centre).abs() <= reach)
    positions, logs = (column.to_numpy() for column in near.filter(pl.col(POSITION) > 0)[POSITION, LOG_P])
    wanted = [centre - FLANK_BASES, centre + FLANK_BASES]
    wanted += positions[np.argsort(np.abs(positions - centre))[:LEAST_VARIANTS]].tolist()
    wanted += positions[logs >= max(PEAK_SHARE * lead[LOG_P], -np.log10(trait.threshold))].tolist()
    if trait.signals is not None and "signal" in lead:
        members = trait.signals.query("signal == @lead['signal']")[POSITION]
        wanted += members[members > 0].tolist()
    margin = (max(wanted) - min(wanted)) // 25
    return range(max(min(wanted) - margin, 0), max(wanted) + margin)


def regions(
    trait: TraitLeads, loci: Sequence[tuple[Record, range]], genotypes: Genotypes | None, genes: GeneMap | None
) -> list[Figure | None]:
    """Draw each locus, or give None if the results lack its lead. Without genotypes, LD is not shown."""
    inside = [
        (pl.col("chromosome") == lead["chromosome"]) & pl.col(POSITION).is_between(max(shown.start, 1), shown.stop)
        for lead, shown in loci
    ]
    rows = trait.rows.where(pl.any_horizontal(inside) & pl.col(LOG_P).is_not_null())
    rows = rows.sort(LOG_P, descending=True, maintain_order=True)
    return [_region(trait, rows.filter(own), *locus, genotypes, genes) for own, locus in zip(inside, loci, strict=True)]


def _region(
    trait: TraitLeads,
    rows: pl.DataFrame,
    lead: Record,
    shown: range,
    genotypes: Genotypes | None,
    genes: GeneMap | None,
) -> Figure | None:
    """`rows` are strongest first."""
    table = to_pandas(rows)
    if not (is_lead := (table[_KEY] == [lead[name] for name in _KEY]).all(axis=1).to_numpy()).any():
        return None
    place, r2, sets = int(is_lead.argmax()), np.full(len(table), np.nan), {}
    measured = np.append(place, np.arange(min(len(table), MOST_LD_VARIANTS)))
    if genotypes is not None and (found := genotype_rows(table.iloc[measured], genotypes)) is not None:
        r2[measured] = r_squared(genotypes, found[0], found)
    if trait.signals is not None:
        members = table[_KEY].reset_index().merge(trait.signals[[*_KEY, "signal"]], on=_KEY)
        sets = {int(signal): own["index"].to_numpy() for signal, own in members.groupby("signal")}
    chromosome, centre, drawn = lead["chromosome"], lead[POSITION], None
    if genes:
        own = genes.between(chromosome, shown.start, shown.stop, centre=centre)
        drawn = list(zip(own.name, own.start, own.end, own.strand, strict=True))
    name = lead["snp"] if lead["snp"] != "." else f"{chromosome}:{centre}"
    positions, logs = table[POSITION].to_numpy(), heights(table[LOG_P].to_numpy())
    region = Region(chromosome, (shown.start, shown.stop), positions, logs, r2, place, name, sets)
    return regional(region, drawn, title=trait.title, threshold=trait.threshold)

"""What the report shows of its traits: a line for each, pictures of the strongest, and pictures of them all."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from matplotlib.figure import Figure

from gwas_mcei.files.records import Record
from gwas_mcei.pages.lead_files import LeadFinder
from gwas_mcei.plots import associations, overview
from gwas_mcei.plots.genome import genome_axis
from gwas_mcei.results.cis import FDR
from gwas_mcei.results.files import read_chunks
from gwas_mcei.results.folder import check_rows, trait_stem
from gwas_mcei.results.gene_map import GeneMap
from gwas_mcei.results.inflation import lambda_gc, spread_weaker
from gwas_mcei.results.leads import SUGGESTIVE, Columns
from gwas_mcei.results.tally import Hits
from gwas_mcei.results.thresholds import Threshold, fdr_line, fixed_line

_LOG_P = "neg_log_10_p_value"
_POINT = ["chromosome", "base_pair_location", _LOG_P]
_LAMBDA = "\N{GREEK SMALL LETTER LAMDA} GC"
_FIT = ("type", "n", "cases", "heritability", "heritability_se", "confounder_share", "lambda_gc")


@dataclass(frozen=True, eq=False)
class Section:
    """What the page knows of one trait. The first of its leads are `significant`."""

    name: str
    record: Record
    strongest: float
    leads: Columns
    significant: int
    by_ld: bool
    threshold: float

    @classmethod
    def of(
        cls, folder: Path, run: Record, name: str, hits: Hits | None, finder: LeadFinder, rule: Threshold
    ) -> "Section":
        """Without `hits`, the trait's result file is read."""
        record = run["traits"][name]
        threshold = fixed_line(rule, run, name) or fdr_line(
            _every_test(read_points(folder / record["file"]), record, run["options"].get("max_p"))
        )
        if hits is None or threshold > SUGGESTIVE:
            hits = _read_hits(folder, run, name, max(threshold, SUGGESTIVE))
        leads, by_ld = finder.find(trait_stem(record["file"]), hits, max(threshold, SUGGESTIVE))
        significant = int(np.sum(leads[_LOG_P] > -np.log10(threshold)))
        return cls(name, record, hits.strongest, leads, significant, by_ld, threshold)

    @property
    def stem(self) -> str:
        return trait_stem(self.record["file"])

    @property
    def tested(self) -> int:
        return self.record["status_counts"].get("ok", 0)

    @property
    def n_leads(self) -> int:
        return len(self.leads[_LOG_P])

    @property
    def strength(self) -> float:
        """Return what ranks the traits: -log10 of the least p, adjusted for the window if there is one."""
        adjusted = (self.record.get("cis") or {}).get("neg_log_10_p_adjusted")
        return adjusted if adjusted is not None else -1 if np.isnan(self.strongest) else self.strongest

    def first_leads(self, count: int) -> list[Record]:
        return [{name: values[row] for name, values in self.leads.items()} for row in range(min(count, self.n_leads))]


def _read_hits(folder: Path, run: Record, name: str, p: float) -> Hits:
    file, parts, rows, strongest = folder / run["traits"][name]["file"], [], 0, np.nan
    for chunk in read_chunks(file):
        rows += len(chunk)
        strongest = np.fmax.reduce(chunk[_LOG_P].to_numpy(), initial=strongest)
        parts.append(chunk.filter(pl.col(_LOG_P) > -np.log10(p)))
    check_rows(file, rows, run, name)
    return Hits(pl.concat(parts).drop("trait", strict=False), strongest)


def read_points(file: Path) -> pl.DataFrame:
    """Return the places and -log10 p of a result file's tested variants."""
    compact = pl.col(_POINT[0]).cast(pl.Categorical), _POINT[1], pl.col(_LOG_P).cast(pl.Float32)
    return pl.concat(chunk.drop_nulls(_LOG_P).select(compact) for chunk in read_chunks(file, _POINT))


def _every_test(points: pl.DataFrame, record: Record, max_p: float | None) -> np.ndarray:
    logs = points[_LOG_P].to_numpy()
    return np.append(logs, spread_weaker(record["weaker"], max_p).astype(np.float32)) if max_p else logs


def trait_figures(
    section: Section, points: pl.DataFrame, genes: GeneMap | None, max_p: float | None
) -> dict[str, Figure]:
    """Draw those of a trait's Manhattan and QQ plots that it has points for."""
    figures, logs = {}, points[_LOG_P].to_numpy()
    if len(logs):
        axis = genome_axis(points["chromosome"], points["base_pair_location"].to_numpy())
        leads = _lead_points(section, points, genes)
        figures["manhattan"] = associations.manhattan(
            axis, _heights(logs), title=section.name, threshold=section.threshold, leads=leads, max_p=max_p
        )
    if len(logs := _every_test(points, section.record, max_p)):
        inflation = section.record.get("lambda_gc") or lambda_gc(logs)
        title = "The window" if section.record.get("cis") else f"{_LAMBDA} = {inflation:.3f}"
        figures["qq"] = associations.qq({section.name: _heights(logs)}, title=title)
    return figures


def _heights(logs: np.ndarray) -> np.ndarray:
    """p may be 0, whose logarithm has no place on an axis."""
    return np.nan_to_num(logs, posinf=logs.max(where=np.isfinite(logs), initial=324))


def _lead_points(section: Section, points: pl.DataFrame, genes: GeneMap | None) -> dict[int, str]:
    """Return the leads' names by their index among the points. A position may be shared, so the p-value decides."""
    leads, found = section.first_leads(section.significant), {}
    strong = points.with_row_index().filter(pl.col(_POINT[1]).is_in([int(lead[_POINT[1]]) for lead in leads]))
    places, chromosomes, positions, logs = (column.to_numpy() for column in strong)
    for lead in leads:
        same = (positions == lead[_POINT[1]]) & np.isclose(logs, lead[_LOG_P], rtol=1e-6)
        for place in places[same][chromosomes[same] == lead["chromosome"]][:1]:
            near = genes and genes.around(lead["chromosome"], lead[_POINT[1]], lead[_POINT[1]], 1e6)
            found[int(place)] = near.name[0] if near and len(near.name) else lead["snp"]
    return found


def overview_figures(sections: list[Section], threshold: float, cis: pd.DataFrame | None) -> dict[str, Figure]:
    """Draw every trait's leads along the genome, and the spread of the traits' own figures."""
    figures = {}
    chromosomes, positions, logs = (np.concatenate([one.leads[name] for one in sections]) for name in _POINT)
    if len(logs):
        heights = _heights(logs.astype(float))
        names = np.repeat(np.arange(len(sections)), [one.n_leads for one in sections])
        strongest = [place for place in np.argsort(-heights)[:40] if heights[place] > -np.log10(threshold)]
        figures["leads"] = associations.manhattan(
            genome_axis(pl.Series(chromosomes.tolist()), positions.astype(np.int64)),
            heights,
            title=f"The leads of {len(sections):,} traits",
            threshold=threshold,
            leads={place: sections[names[place]].name for place in strongest},
            width=9.8,
        )
    spreads: dict[str, tuple[Any, str, float | None]] = {}
    spreads["heritability"] = [one.record.get("heritability") for one in sections], "Heritability", None
    if cis is None:
        spreads["inflation"] = [one.record.get("lambda_gc") for one in sections], _LAMBDA, 1
    else:
        spreads["windows"] = cis["p_adjusted"], "p, adjusted for the window", None
        spreads["distances"] = cis["distance"][cis["q_value"] <= FDR] / 1000, "Distance of a discovery, kb", 0
    for kind, (values, label, mark) in spreads.items():
        if len(known := pd.Series(values, dtype=float).dropna().to_numpy()):
            figures[kind] = overview.histogram(known, label=label, mark=mark)
    return figures


def overview_table(sections: list[Section]) -> pd.DataFrame:
    """Return a row for each trait."""
    rows = [
        {"trait": one.name, "file": one.record["file"]}
        | {key: one.record.get(key) for key in _FIT}
        | {"tested": one.tested, "leads": one.significant, _LOG_P: one.strongest}
        | {key: one.leads[key][0] if one.n_leads else None for key in ("snp", *_POINT[:2])}
        for one in sections
    ]
    table = pd.DataFrame(rows, dtype=object)
    return table.astype(dict.fromkeys([*_FIT[3:], _LOG_P], float))

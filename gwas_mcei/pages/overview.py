"""The report's pictures of all its traits together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import polars as pl
from matplotlib.figure import Figure

from gwas_mcei.plots import associations, overview
from gwas_mcei.plots.genome import GenomeAxis, genome_axis
from gwas_mcei.results.cis import FDR
from gwas_mcei.results.pictures import LAMBDA, heights
from gwas_mcei.results.trait_leads import LOG_P, MAIN, POSITION, TraitLeads

MOST_ROWS = 40
# Each chromosome's first and last position.
Stretches: TypeAlias = Mapping[str, Sequence[int]]


def overview_figures(traits: Sequence[TraitLeads], cis: pd.DataFrame | None, stretches: Stretches) -> dict[str, Figure]:
    """Draw the spread of the traits' own figures, and all their leads unless the figure of loci has room for them."""
    figures = {}
    shown = sum(one.significant > 0 for one in traits)
    if any(one.n_leads for one in traits) and (cis is not None or not 0 < shown <= MOST_ROWS):
        figures["leads"] = _every_lead(traits, stretches)
    spreads: dict[str, tuple[Any, str, float | None]] = {}
    spreads["heritability"] = [one.record.get("heritability") for one in traits], "Heritability", None
    if cis is None:
        spreads["inflation"] = [one.record.get("lambda_gc") for one in traits], LAMBDA, 1
    else:
        spreads["windows"] = cis["p_adjusted"], "p, adjusted for the window", None
        spreads["distances"] = cis["distance"][cis["q_value"] <= FDR] / 1000, "Distance of a discovery, kb", 0
    for kind, (values, label, mark) in spreads.items():
        if len(known := pd.Series(values, dtype=float).dropna().to_numpy()):
            figures[kind] = overview.histogram(known, label=label, mark=mark)
    return figures


def loci_figure(leads: pd.DataFrame, stretches: Stretches) -> Figure:
    """Draw the loci of the strongest traits in a table of leads."""
    if "test" in leads:
        leads = leads.assign(trait=leads["trait"].where(leads["test"] == MAIN, leads["trait"] + " (interaction)"))
    strongest = leads.groupby("trait", sort=False)[LOG_P].max()
    names = strongest.index[strongest.index.isin(strongest.nlargest(MOST_ROWS).index)]
    leads = leads[leads["trait"].isin(names)].sort_values(LOG_P, ascending=False, kind="stable")
    leads = leads.drop_duplicates(["trait", "locus"]).reset_index(drop=True)
    axis = _axis(leads["chromosome"], leads[POSITION], stretches)
    heads = leads.drop_duplicates("locus")
    labels = (
        heads["nearest_gene"].where(heads["nearest_gene"].notna(), heads["snp"])
        if "nearest_gene" in heads
        else heads["snp"]
    )
    shared = leads.duplicated("locus", keep=False).to_numpy()
    rows, logs = names.get_indexer(leads["trait"]), heights(leads[LOG_P].to_numpy())
    return overview.loci(axis, rows, logs, shared, traits=list(names), labels=labels.to_dict())


def _every_lead(traits: Sequence[TraitLeads], stretches: Stretches) -> Figure:
    chromosomes, positions, logs = (
        np.concatenate([one.leads[name] for one in traits]) for name in ("chromosome", POSITION, LOG_P)
    )
    logs, threshold = heights(logs.astype(float)), float(np.median([one.threshold for one in traits]))
    names = np.repeat(np.arange(len(traits)), [one.n_leads for one in traits])
    strongest = [place for place in np.argsort(-logs)[:40] if logs[place] > -np.log10(threshold)]
    return associations.manhattan(
        _axis(chromosomes, positions, stretches),
        logs,
        title=f"The leads of {len(traits):,} traits",
        threshold=threshold,
        leads={place: traits[names[place]].name for place in strongest},
        width=9.8,
    )


def _axis(chromosomes: Iterable[str], positions: Iterable[int], stretches: Stretches) -> GenomeAxis:
    """Lay out some leads on chromosomes of their full length."""
    ends = [own[side] for side in (0, 1) for own in stretches.values()]
    labels = pl.Series([*chromosomes, *stretches, *stretches], dtype=pl.String)
    axis = genome_axis(labels, np.array([*positions, *ends], np.int64))
    return replace(axis, x=axis.x[: len(labels) - len(ends)])

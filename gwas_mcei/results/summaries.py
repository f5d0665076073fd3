"""A paper's tables: a row for each trait, for each significant lead, and for each signal."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gwas_mcei.files.records import Record
from gwas_mcei.genotypes.chromosomes import chromosome_order
from gwas_mcei.results.files import format_p, write_table
from gwas_mcei.results.folder import RATIOS
from gwas_mcei.results.gene_map import NEARBY, GeneMap
from gwas_mcei.results.thresholds import MARGIN_95, effective_tests
from gwas_mcei.results.trait_leads import LOG_P, MAIN, POSITION, TraitLeads

LOCUS_BASES, MOST_GENES = 500_000, 10
_VARIANT = ["snp", "chromosome", POSITION, "effect_allele", "other_allele"]
_EFFECT = ["effect_allele_frequency", "beta", "standard_error"]
_CLUMP = ["clump_variants", "clump_start", "clump_end"]
_DOMINANCE = ["dominance_beta", "dominance_standard_error"]
_FIT = ["type", "n", "cases", "events", "heritability", "heritability_se", "heritability_scale", "repeatability"]
_FIT += ["confounder_share", "lambda_gc"]
# These are left out if no trait has them.
_SOMETIMES = ("events", "heritability_scale", "repeatability")
_DECIMALS = ("heritability", "heritability_se", "confounder_share", "lambda_gc", "repeatability", "pip")
_DIGITS = (*_EFFECT, *_DOMINANCE, *RATIOS.values(), "ci_lower", "ci_upper", "variance_explained", "threshold")


def traits_table(traits: Sequence[TraitLeads], genes: GeneMap | None) -> pd.DataFrame:
    """Return each trait's counts, fit and threshold, and its best lead."""
    present = [key for key in _FIT if key not in _SOMETIMES or any(one.record.get(key) is not None for one in traits)]
    rows, has_signals = [], any(one.signals is not None for one in traits)
    for one in traits:
        row = {"trait": one.name, "file": one.record["file"]} | {key: one.record.get(key) for key in present}
        row |= {"tested": one.tested, "leads": one.significant, LOG_P: one.strongest}
        row |= {key: one.leads[key][0] if one.n_leads else None for key in _VARIANT[:3]}
        row["p_value"] = 10.0**-one.strongest
        if genes:
            row["nearest_gene"] = (
                genes.nearest(*(one.leads[key][0] for key in _VARIANT[1:3]))[0] if one.n_leads else None
            )
        row |= {"effective_tests": effective_tests(one.rows.run, one.name), "threshold": one.threshold}
        if has_signals:
            row["signals"] = None if one.signals is None else one.signals["signal"].nunique()
        rows.append(row)
    table = pd.DataFrame(rows, dtype=object).infer_objects()
    return table.astype({name: float for name in (*_DECIMALS, LOG_P, "p_value", "threshold") if name in table})


def leads_table(traits: Sequence[TraitLeads], genes: GeneMap | None) -> pd.DataFrame:
    """Return the significant leads, a trait after another and in genome order within each."""
    counts = [one.significant for one in traits]
    owner = np.repeat(np.arange(len(traits)), counts)
    columns = {"trait": np.array([one.name for one in traits], object)[owner]}
    if any(one.rows.test != MAIN for one in traits):
        columns["test"] = np.array([one.rows.test for one in traits], object)[owner]
    effects = _EFFECT + [name for name in _DOMINANCE if name in traits[0].leads]
    for name in (*_VARIANT, "n", *effects, LOG_P, *_CLUMP):
        columns[name] = np.concatenate([one.leads[name][:count] for one, count in zip(traits, counts, strict=True)])
    table = pd.DataFrame(columns).astype(dict.fromkeys([*effects, LOG_P], float))
    table = table.astype(dict.fromkeys([POSITION, "n", *_CLUMP], np.int64))
    ranks = {name: rank for rank, name in enumerate(sorted(set(table["chromosome"]), key=chromosome_order))}
    chromosome = table["chromosome"].map(ranks).to_numpy(np.int64)
    table.insert(table.columns.get_loc("snp"), "locus", _loci(table, chromosome, owner))
    _add_ratios(table, np.array([one.record["type"] for one in traits])[owner], {one.record["type"] for one in traits})
    table.insert(table.columns.get_loc(LOG_P), "p_value", 10.0 ** -table[LOG_P])
    if any(one.signals is not None for one in traits):
        shares = [_membership(one, lead) for one in traits for lead in one.first_leads(one.significant)]
        table[["signal", "pip"]] = pd.DataFrame(shares, columns=["signal", "pip"], dtype=object).astype({"pip": float})
    if genes:
        _add_genes(table, genes, table[POSITION] - NEARBY, table[POSITION] + NEARBY)
    return table.iloc[np.lexsort((table[POSITION], chromosome, owner))].reset_index(drop=True)


def signals_table(traits: Sequence[TraitLeads], genes: GeneMap | None) -> pd.DataFrame | None:
    """Return each signal's likeliest variant and the extent of its credible set, if any trait was fine-mapped."""
    parts = [one.signals.assign(trait=one.name) for one in traits if one.signals is not None]
    if not parts:
        return None
    members = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
    placed = members[POSITION].where(members[POSITION] > 0).groupby([members["trait"], members["signal"]])
    extent = {"variants": placed.transform("size")}
    for name, how in ("start", "min"), ("end", "max"):
        extent[name] = placed.transform(how).fillna(members[POSITION]).astype(np.int64)
    table = members[["trait", "signal", *_VARIANT, "pip", *_EFFECT, "p_value", LOG_P, "variance_explained"]]
    table = table.assign(**{f"set_{name}": values for name, values in extent.items()})
    table = table.drop_duplicates(["trait", "signal"]).reset_index(drop=True)
    if genes:
        _add_genes(table, genes, table["set_start"] - NEARBY, table["set_end"] + NEARBY)
    return table


def write_summary(table: pd.DataFrame, path: Path) -> None:
    """Write a table with no more digits than a paper would print."""
    shown = {name: table[name].round(3) for name in (*_DECIMALS, LOG_P) if name in table}
    shown |= {name: [float(f"{value:.3g}") for value in table[name]] for name in _DIGITS if name in table}
    write_table(table.assign(**shown, p_value=[format_p(log) for log in table[LOG_P]]), path)


def _loci(table: pd.DataFrame, chromosome: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Number the loci in genome order. One holds a lead, the weaker ones near it, and its trait's within its clump."""
    position, starts, ends = (table[name].to_numpy() for name in (POSITION, *_CLUMP[1:]))
    order = np.lexsort((position, chromosome))
    keys, heads = (chromosome << 40) + np.maximum(position, 0), np.full(len(table), -1)
    ascending = keys[order]
    for lead in np.argsort(-table[LOG_P].to_numpy(), kind="stable"):
        if heads[lead] >= 0:
            continue
        heads[lead] = lead
        if position[lead] <= 0:
            continue
        reach = max(LOCUS_BASES, position[lead] - starts[lead], ends[lead] - position[lead])
        near = order[slice(*np.searchsorted(ascending, [keys[lead] - reach, keys[lead] + reach + 1]))]
        in_clump = (owner[near] == owner[lead]) & (starts[lead] <= position[near]) & (position[near] <= ends[lead])
        is_close = np.abs(position[near] - position[lead]) <= LOCUS_BASES
        heads[near[(in_clump | is_close) & (heads[near] < 0) & (position[near] > 0)]] = lead
    return 1 + np.unique(np.argsort(order)[heads], return_inverse=True)[1]


def _add_ratios(table: pd.DataFrame, types: np.ndarray, every_type: set[str]) -> None:
    """Give odds or hazard ratios their 95% intervals."""
    kinds, margin = [kind for kind in RATIOS if kind in every_type], MARGIN_95 * table["standard_error"]
    logs = {RATIOS[kind]: table["beta"].where(types == kind) for kind in kinds}
    if kinds:
        beta = table["beta"].where(np.isin(types, kinds))
        logs |= {"ci_lower": beta - margin, "ci_upper": beta + margin}
    for name, values in logs.items():
        table.insert(table.columns.get_loc(LOG_P), name, np.exp(values))


def _membership(trait: TraitLeads, lead: Record) -> tuple[int | None, float]:
    """Return the signal whose credible set holds a lead, and the lead's inclusion probability."""
    if trait.signals is None:
        return None, np.nan
    same = np.logical_and.reduce([trait.signals[name].to_numpy() == lead[name] for name in _VARIANT])
    return next(zip(trait.signals["signal"][same], trait.signals["pip"][same], strict=True), (None, np.nan))


def _add_genes(table: pd.DataFrame, genes: GeneMap, firsts: pd.Series, lasts: pd.Series) -> None:
    """Name the gene nearest to each variant, and those in a stretch around it, nearest first."""
    rows = []
    for chromosome, position, first, last in zip(table["chromosome"], table[POSITION], firsts, lasts, strict=True):
        names = genes.between(chromosome, first, last, centre=position).name.tolist()
        more = f" and {len(names) - MOST_GENES} more" if len(names) > MOST_GENES else ""
        rows.append((*genes.nearest(chromosome, position), ", ".join(names[:MOST_GENES]) + more or None))
    columns = ["nearest_gene", "gene_distance", "genes"]
    table[columns] = pd.DataFrame(rows, columns=columns, dtype=object)

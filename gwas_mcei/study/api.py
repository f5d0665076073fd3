"""`fit` and `scan`: the Python interface, which the commands of the same names call."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gwas_mcei.errors import InputError
from gwas_mcei.files.publishing import PRIVATE_WORK, Product
from gwas_mcei.files.records import save_record
from gwas_mcei.genotypes.chromosomes import autosome_count
from gwas_mcei.genotypes.formats import GenotypeSource
from gwas_mcei.results.folder import CIS_TABLE, CONFOUNDERS, RUN_RECORD, SCAN, report_files, trait_files
from gwas_mcei.results.gene_map import GeneMap
from gwas_mcei.results.scan import Scan
from gwas_mcei.results.thresholds import read_threshold
from gwas_mcei.study.fingerprints import DATA_OPTIONS, input_files
from gwas_mcei.study.fit_options import PREDICTION, FitOptions
from gwas_mcei.study.fit_stage import ChosenTraits, fit_model
from gwas_mcei.study.methods import METHODS
from gwas_mcei.study.model.saved import MODEL_RECORD, Model, load_model, load_model_record, model_files
from gwas_mcei.study.options import TESTS, TRAITS, Options, PathLike, flag
from gwas_mcei.study.records import stored
from gwas_mcei.study.run import open_study
from gwas_mcei.study.runner import Runner
from gwas_mcei.study.scan_stage import scan_model
from gwas_mcei.study.selection import as_source, read_tables
from gwas_mcei.study.windows import Windows
from gwas_mcei.study.workspace import open_workspace
from gwas_mcei.tables.labels import load_labels

log = logging.getLogger(__name__)

_LISTS = ("keep", "remove", "extract", "exclude")
MODEL = Product(
    MODEL_RECORD,
    lambda folder: model_files(load_model_record(folder)),
    results=r".*\.(npz|tsv)",
    work=PRIVATE_WORK,
)


def fit(
    genotypes: GenotypeSource,
    options: Options | None = None,
    *,
    model: Model | PathLike | None = None,
    out: PathLike | None = None,
    **changes: Any,
) -> Model:
    """Fit the confounder and, given `pheno` or `pheno_name`, the traits' null models.

    Any field of `FitOptions` can be given as a keyword. With `model`, its confounder is reused. With `out`, the result
    is saved in that folder.
    """
    options = with_changes(FitOptions(**vars(options or Options()) | changes), {})
    has_traits = any(each is not None for each in (options.pheno, options.pheno_name, options.time))
    if misplaced := options.changed(TESTS):
        raise InputError(f"{flag(misplaced[0])} is an option of scan, not of fit")
    for option in [] if has_traits else options.changed(TRAITS, PREDICTION):
        if option.name != "method" or not METHODS[str(options.method)].confounder:
            raise InputError(f"{flag(option)} bears on traits: give them with --pheno or --pheno-name")
    # The folder is opened first: it may be the model's own, with a publication to finish.
    with open_workspace(out, MODEL, input_files(options)) as workspace:
        given, output = None if model is None else load_model(model), workspace.output
        if output:
            output.check_room([MODEL_RECORD])
        with open_study(genotypes, options, given) as study:
            with study.reading_tables():
                tables = read_tables(study.genotypes, study.kinds, options) if has_traits else None
            fitted, _ = fit_model(study, tables, given, workspace, is_scan=False)
        save_record(stored(fitted.record), fitted.folder / MODEL_RECORD)
        if output is None:
            return fitted
        output.publish(fitted.folder, model_files(fitted.record))
        log.info("Saved the model in %s", out)
        return replace(fitted, folder=output.folder)


def scan(
    genotypes: GenotypeSource,
    options: Options | None = None,
    *,
    model: Model | PathLike | None = None,
    out: PathLike | None = None,
    **changes: Any,
) -> Scan:
    """Test every variant against every trait.

    `genotypes` is a path or prefix, a list of them, a pandas-plink DataArray or a `Genotypes`. Any field of `Options`
    can be given as a keyword. With `model`, its confounder is reused, and so are its null models unless `pheno` is
    given. With `out`, files are written in that folder.
    """
    options, given = with_changes(options, changes), None if model is None else load_model(model)
    options = replace(options, threshold=read_threshold(options.threshold))
    with open_workspace(out, SCAN, input_files(options)) as workspace, open_study(genotypes, options, given) as study:
        with study.reading_tables():
            chosen, labels, windows, genes = ChosenTraits.of(study, given), None, None, None
            if options.genes is not None:
                variants = study.genotypes.variants
                names, autosomes = variants["chromosome"].unique(), autosome_count(variants, study.kinds)
                genes = GeneMap.read(options.genes, names, autosomes)
            if options.labels is not None:
                labels = load_labels(
                    as_source(options.labels), study.genotypes, name=options.label_name, id_column=options.id_column
                )
            files, output = trait_files(chosen.names, options.out_format), workspace.output
            if options.cis_window is not None:
                windows = Windows.of(study, chosen.loci, options.cis_window)
                chosen = chosen.among(windows.spans)
                files = {name: files[name] for name in chosen.names}
            if output:
                drawn = report_files(files.values(), "png") if options.report else []
                output.check_room([*files.values(), CONFOUNDERS, RUN_RECORD, *drawn, *[CIS_TABLE] * bool(windows)])
        fitted, places = chosen.model(study, given, workspace)
        confounders, files = (
            fitted.confounders,
            {name: file for name, file in files.items() if name in fitted.record.traits},
        )
        if labels is not None:
            confounders["label"] = np.where(places >= 0, labels[places], "")
        finished, hits = scan_model(Runner.of(study, fitted, places), files, confounders, workspace, windows)
        if output:
            if options.report:
                from gwas_mcei.pages.report import Drawing, publish_report

                publish_report(output, Drawing(), genotypes=study.genotypes, genes=genes, hits=hits)
            log.info("Results are in %s", out)
        return replace(finished, genotypes=study.genotypes, genes=genes)


def with_changes(options: Options | None, changes: dict[str, Any]) -> Options:
    """Apply the keywords. A Series is a table of one column, indexed by sample, unless the option takes a list."""
    options = replace(options or Options(), **changes)
    tables = {
        name: value.tolist() if name in _LISTS else value.to_frame(f"{name}1" if value.name is None else value.name)
        for name in DATA_OPTIONS
        if isinstance(value := getattr(options, name), pd.Series)
    }
    return replace(options, **tables)

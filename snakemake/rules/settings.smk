"""Settings that hold names, taken as they were typed. YAML and --config make numbers of 250.10 and 21001_0_0."""

import sys
from pathlib import Path

import yaml

# With --sdm conda, snakemake's own environment may lack the package. The registry needs no library.
sys.path.append(str(Path(workflow.basedir).parent))
from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.formats import files_named
from gwas_mcei.genotypes.formats.registry import FLAGS

SOURCES = [start + flag for start in ("", "test_", "predict_") for flag in FLAGS]
SET_FILES = ["anno_file", "set_list", "mask_def", "group_file", "genes"]
COLUMNS = ["pheno_name", "time", "event", "entry", "interaction"]
NAMES = ["pheno", *COLUMNS, "covar", "labels", "label_name", "chromosomes", *SET_FILES, *SOURCES]


def typed_settings():
    """Return the settings as text. Those of the command line come last, and win."""
    typed = {}
    for path in workflow.configfiles:
        with open(path, encoding="utf-8") as file:
            typed |= yaml.load(file, yaml.BaseLoader)
    return typed | dict(entry.split("=", 1) for entry in workflow.config_settings.config_args or [])


def as_typed(value, typed):
    if isinstance(value, list):
        same_shape = isinstance(typed, list) and len(typed) == len(value)
        return list(map(as_typed, value, typed)) if same_shape else value
    return typed if isinstance(typed, str) and isinstance(value, int | float) else value


config.update({key: as_typed(config[key], typed) for key, typed in typed_settings().items() if key in NAMES})

"""Settings that hold names, taken as they were typed. YAML and --config make numbers of 250.10 and 21001_0_0."""

import yaml

NAMES = ["pheno", "pheno_name", "covar", "labels", "label_name", "chromosomes"]
NAMES += [start + format for start in ("", "test_") for format in ("bfile", "pfile", "bgen", "vcf")]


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

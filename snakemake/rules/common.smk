"""Settings and helpers. Users' text reaches a command only as a list of words, quoted with :q."""

import glob
import json
import os
import re
import shlex
import sys
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from snakemake.exceptions import WorkflowError

STORE = "results/genotypes.zarr"
CONFOUNDER = "results/models/confounder"
THRESHOLD_RULES = ("bonferroni", "effective", "fdr")

# Finds gwas-mcei beside snakemake in an environment that was not activated.
shell.prefix(f'set -euo pipefail; export PATH="$PATH":{shlex.quote(str(Path(sys.executable).parent))}; ')


def listed(key):
    value = config.get(key, [])
    return [str(item) for item in (value if isinstance(value, list) else [value])]


def given(keys):
    """Return the one of these settings that is present, if any."""
    present = [key for key in keys if key in config]
    if len(present) > 1:
        raise WorkflowError(f"the settings {' and '.join(present)} cannot be used together")
    return present[0] if present else None


def options(*keys):
    """Return the command-line options that have the names of these settings."""
    return [f"--{key.replace('_', '-')}={','.join(listed(key))}" for key in keys if key in config]


def is_set(key):
    return config[key] in (True, "true")


def extra(*keys):
    return [word for key in keys for word in shlex.split(config[key])]


def genotype_files(flag, paths):
    return [str(file) for path in paths for file in FLAGS[flag][0].files(Path(path))]


def option_files(*keys):
    """Return the files that these settings' options name. A kinship or a sequence may be a prefix, and have companions."""
    words = [part for word in extra(*keys) for part in (word.split("=", 1) if word.startswith("--") else [word])]
    files = []
    for option, word in pairwise(words):
        files.append(path := os.path.expanduser(word))
        if option == "--kinship":
            stem = glob.escape(re.sub(r"\.(grm|rel)(\.\w+)?$", "", path))
            files += [file for kind in ("grm", "rel", "[sc]XX") for file in glob.glob(f"{stem}.{kind}*")]
        elif option == "--sequence":
            with suppress(InputError):  # The job's own message names the cause.
                files += map(str, files_named(path))
    return sorted(set(filter(os.path.isfile, files)))


def conda_env(wildcards):
    """Jobs run in snakemake's own environment unless the settings name another."""
    return config.get("conda_env")


def confounder_input(wildcards):
    return [CONFOUNDER] if wildcards.method == "mcei" else []


def trait_tables(wildcards):
    return listed("pheno") + listed("covar") + option_files("trait_options")


def trait_options(wildcards):
    model = [f"--model={path}" for path in confounder_input(wildcards)]
    named = options("pheno", "pheno_name", "covar", "seed", *COLUMNS[1:])
    return model + named + ["--repeated"] * is_set("repeated") + extra("trait_options")


def model_options(wildcards):
    predicting = ["--predictors=yes"] * PREDICTS + options("cross_validate")
    return trait_options(wildcards) + predicting * (wildcards.method in PREDICTING)


def test_options():
    return options("coding", "cis_window") + extra("test_options")


def part_files(wildcards):
    if SCATTER in (None, "chromosomes"):
        return [STORE]
    return genotype_files(SCATTER.removeprefix("test_"), [PARTS[int(wildcards.part) - 1]])


def part_options(wildcards):
    if SCATTER is None:
        return [f"--store={STORE}"]
    part = PARTS[int(wildcards.part) - 1]
    if SCATTER == "chromosomes":
        return [f"--store={STORE}", f"--chr={part}"]
    return [f"--{SCATTER.removeprefix('test_')}={part}"]


def tested_files(wildcards):
    return [STORE] if SCATTER in (None, "chromosomes") else genotype_files(SCATTER.removeprefix("test_"), PARTS)


def signal_options(wildcards):
    """One job takes all the parts. A false discovery rate is no threshold until a scan has all its p-values."""
    source = [f"--store={STORE}", *[f"--chr={','.join(PARTS)}"] * bool(SCATTER)]
    if SCATTER not in (None, "chromosomes"):
        source = [f"--{SCATTER.removeprefix('test_')}={part}" for part in PARTS]
    threshold = options("threshold") * (config["threshold"] != "fdr")
    return source + threshold + options("cis_window") + extra("signal_options")


def scored_files(wildcards):
    return genotype_files(SCORED.removeprefix("predict_"), listed(SCORED)) if SCORED else [STORE]


def scored_options():
    return [f"--{SCORED.removeprefix('predict_')}={path}" for path in listed(SCORED)] or [f"--store={STORE}"]


def whole_results(method):
    """Return a method's result files by their stems, which are known only once its scan has run.

    A scan of windows, or of only the stronger rows, has none that can be compared.
    """
    record = Path((checkpoints.gather if SCATTER else checkpoints.scan).get(method=method).output[0])
    run = json.loads(record.read_text(encoding="utf-8"))
    if any(run["options"].get(key) is not None for key in ("cis_window", "max_p")):
        return {}
    files = (record.parent / trait["file"] for trait in run["traits"].values())
    return {re.sub(r"\.(tsv|tsv\.gz|parquet)$", "", file.name): str(file) for file in files}


def comparison_pages(wildcards):
    if len(METHODS) + GEMMA < 2:
        return []
    stems = set.intersection(*(set(whole_results(method)) for method in METHODS))
    return [f"results/compare/{stem}/comparison.html" for stem in sorted(stems)]


def trait_results(wildcards):
    return [whole_results(method)[wildcards.trait] for method in METHODS]


def gemma_results(wildcards):
    return [f"results/gemma/{wildcards.trait}/gemma.assoc.txt"] if GEMMA else []


METHODS = config["methods"]
GEMMA = is_set("gemma")
FORMAT = given(FLAGS)
if FORMAT is None:
    raise WorkflowError(f"name the genotypes with one of the settings {', '.join(FLAGS)}")
if GEMMA and len(listed("bfile")) != 1:
    raise WorkflowError("GEMMA needs the genotypes as a single bfile")
SCATTER = given(["chromosomes", *(f"test_{format}" for format in FLAGS)])
PARTS = listed(SCATTER)
WITH_SETS = bool(config["set_options"]) or any(key in config for key in SET_FILES)
WITH_SIGNALS = is_set("signals") or bool(config["signal_options"])
SCORED = given([f"predict_{format}" for format in FLAGS])
PREDICTS = is_set("predict") or bool(SCORED or config["predict_options"])
PREDICTING = [method for method in METHODS if method in ("mcei", "lmm")]
if (PREDICTS or "cross_validate" in config) and not PREDICTING:
    raise WorkflowError("prediction needs mcei or lmm among the methods")
if (WITH_SIGNALS or WITH_SETS) and "interaction" in config:
    raise WorkflowError("signals and gene tests take additive effects; run the interaction in a folder of its own")
if GEMMA and (is_set("repeated") or any(key in config for key in ("time", "interaction", "coding", "cis_window"))):
    raise WorkflowError("GEMMA is run for plain additive scans of one value a sample; leave out the setting gemma")


wildcard_constraints:
    method="mcei|lmm|pca|linear",
    part=r"\d+",
    trait="[^/]+",

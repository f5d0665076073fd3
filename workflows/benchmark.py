"""Time gwas-mcei beside PLINK 2, GEMMA, BOLT-LMM and JAMMA. See docs/performance.md.

    python workflows/benchmark.py --work DIR [--mouse PREFIX] [--parts scan traits ...]

Peers that are not on the PATH are skipped. Cohorts are simulated in DIR once, and reused.
"""

import argparse
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from timing import GWAS_MCEI, Timing, time_command

HERE = Path(__file__).resolve().parent
SAMPLES, VARIANTS = 10_000, 100_000
# The parent stays small, because a child's peak memory starts from its parent's.
WRITE_TRAITS = """
import sys, numpy as np, gwas_mcei
from gwas_mcei.simulate.traits import plant_traits
table = plant_traits(gwas_mcei.open_genotypes(sys.argv[1]), n_traits=100, n_causal=300).table
table.to_csv("whole.tsv", sep="\\t", index=False)
table.iloc[:, 2:] = table.iloc[:, 2:].mask(np.random.default_rng(0).random((len(table), 100)) < 0.1)
table.to_csv("holes.tsv", sep="\\t", index=False, na_rep="NA")
"""


class Benchmark:
    """Each public method is a part, which prints its rows."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments, self._folder = arguments, arguments.work.resolve()
        self._folder.mkdir(parents=True, exist_ok=True)
        self._rate = float(subprocess.check_output([sys.executable, HERE / "timing.py"]))
        print(f"Measured int8 rate: {self._rate / 1e12:.2f} Top/s\n")
        print("| work | seconds | peak MB | passes | share of int8 rate | ratio |\n|---|---|---|---|---|---|")

    def scan(self) -> None:
        one = self._one
        self._row("binary trait", self._scan("base", "--pheno-name", "disease"), over=one)
        self._time([*GWAS_MCEI, "convert", "--bfile", "base", "--out", "base.zarr"], "`convert`")
        from_store = ["--store", "base.zarr", *self._scan("base", "--pheno-name", "trait")[6:]]
        self._row("from the store", [*GWAS_MCEI, "scan", *from_store], over=one)
        tables = "pheno='base.pheno.tsv', covar='base.covar.tsv', pheno_name='trait'"
        python = f"import gwas_mcei; gwas_mcei.scan('base', {tables})"
        self._row("through Python", [sys.executable, "-c", python], over=one)
        self._row(
            "float fallback", self._scan("base", "--pheno-name", "trait"), over=one, variables={"GWAS_MCEI_FLOAT": "1"}
        )

    def traits(self) -> None:
        one, pca = self._one, self._pca
        subprocess.run([sys.executable, "-c", WRITE_TRAITS, "base"], cwd=self._folder, check=True)
        five = ",".join(f"trait{number}" for number in range(1, 6))
        self._row("five traits", self._scan("base", "--pheno", "whole.tsv", "--pheno-name", five), under=pca)
        self._time(self._scan("base", "--pheno", "holes.tsv"), "100 traits, each missing 10%", over=one)

    def samples(self) -> None:
        one, command = self._one, self._scan(self._cohort("tall", 10, 1), "--pheno-name", "trait", "--memory", "2G")
        self._time(command, "100,000 x 100,000, `--memory 2G`", over=one)

    def variants(self) -> None:
        one, command = self._one, self._scan(self._cohort("wide", 1, 10), "--pheno-name", "trait")
        self._time(command, "10,000 x 1,000,000", over=one)

    def cluster(self) -> None:
        one = self._one
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
        dask = [sys.executable, "-m", "dask"]
        quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        worker = [*dask, "worker", address, "--nthreads", "1", "--no-nanny", "--host", "127.0.0.1", *quiet]
        with ExitStack() as stack:
            for command in ([*dask, "scheduler", "--host", address, *quiet], worker, worker):
                process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
                stack.callback(process.terminate)
            scan = self._scan("base", "--pheno-name", "trait", "--scheduler", address)
            self._time(scan, "two worker processes, just started", over=one)
            self._row("two worker processes", scan, over=one)

    def commands(self) -> None:
        trait = ["--bfile", self._cohort("base", 1, 1), "--pheno", "base.pheno.tsv", "--pheno-name", "trait"]
        for words in (
            ["fit", *trait, "--out", "model"],
            ["scan", "--bfile", "base", "--model", "model", "--no-report", "--out", "mcei"],
            ["scan", *trait, "--method", "pca", "--no-report", "--out", "pca"],
            ["report", "mcei"],
            ["compare", "mcei", "pca", "--out", "out"],
            ["export", "mcei", "--genome-assembly", "GRCh38", "--out", "out/export.tsv"],
            ["gather", "mcei", "--out", "out"],
            [
                "effects",
                "whole.tsv",
                "--outcome",
                "trait1",
                "--treatments",
                ",".join(f"trait{n}" for n in range(2, 52)),
                "--out",
                "out",
            ],
            ["simulate", "--samples", SAMPLES, "--variants", VARIANTS, "--out", "out/cohort"],
            ["demo", "--out", "out"],
        ):
            if words[0] != "effects" or (self._folder / "whole.tsv").exists():
                detail = [word for word in words if word in ("--model", "--method")]
                self._time(
                    [*GWAS_MCEI, *words],
                    "`" + " ".join(map(str, [words[0], *detail])).replace("--method", "--method pca") + "`",
                )
        torch = self._row("`import torch`", [sys.executable, "-c", "import torch"])
        self._row("`gwas-mcei --help`", [*GWAS_MCEI, "--help"], under=torch)

    def mouse(self) -> None:
        if (mouse := self._arguments.mouse) is None:
            return
        mouse = mouse.resolve()
        ours = self._row(
            "mouse CD8", [*GWAS_MCEI, "scan", "--bfile", mouse, "--pheno-name", "pheno1", "--no-report", "--out", "out"]
        )
        if shutil.which("gemma"):
            steps = 'gemma -bfile "$0" -outdir out -gk 2 && gemma -bfile "$0" -outdir out -k out/result.sXX.txt -lmm 1'
            self._row("mouse CD8, GEMMA with its kinship step", ["sh", "-c", steps, mouse], over=ours)
        if shutil.which("jamma"):
            command = ["jamma", "--no-telemetry", "-bfile", mouse, "-lmm", 1, "-loco", "-outdir", "out"]
            self._row("mouse CD8, JAMMA `-loco`", command, over=ours)
        workflow = [
            sys.executable,
            "-m",
            "snakemake",
            "-s",
            HERE.parent / "snakemake" / "Snakefile",
            "--cores",
            "all",
            "-d",
            "out",
        ]
        self._time(
            [*workflow, "--config", f"bfile={mouse}", "pheno_name=pheno1"],
            "mouse CD8, the whole Snakemake workflow",
            over=ours,
        )

    def bolt(self) -> None:
        if shutil.which("bolt"):
            one, files = (
                self._one,
                ["--bfile=base", "--phenoFile=base.pheno.tsv", "--phenoCol=trait", "--statsFile=bolt.tsv"],
            )
            command = ["bolt", *files, "--lmmInfOnly", "--LDscoresUseChip", "--numThreads=2"]
            self._time(command, "BOLT-LMM, infinitesimal model only", over=one, limit=self._arguments.peer_limit)

    @cached_property
    def _pca(self) -> Timing | None:
        command = [
            "plink2",
            "--bfile",
            self._cohort("base", 1, 1),
            "--maf",
            0.01,
            "--pca",
            10,
            "approx",
            "--out",
            "pca",
        ]
        return self._time(command, "PLINK 2's PCA") if shutil.which("plink2") else None

    @cached_property
    def _one(self) -> Timing:
        command, pca = self._scan(self._cohort("base", 1, 1), "--pheno-name", "trait"), self._pca
        time_command(command, folder=self._folder)  # Compile, and fill the page cache.
        return self._row("one trait", command, under=pca)

    def _cohort(self, name: str, times_samples: int, times_variants: int) -> str:
        if not (self._folder / f"{name}.bed").exists():
            size = ["--samples", SAMPLES * times_samples, "--variants", VARIANTS * times_variants, "--causal", 300]
            time_command(
                [*GWAS_MCEI, "simulate", *size, "--siblings", 0.3, "--inversion", "--out", name], folder=self._folder
            )
        return name

    def _scan(self, name: str, *options: object) -> list[object]:
        tables = ["--pheno", f"{name}.pheno.tsv", "--covar", f"{name}.covar.tsv"]
        return [*GWAS_MCEI, "scan", "--bfile", name, *tables, *options, "--no-report", "--out", "out"]

    def _row(self, label: str, command: Sequence[object], **options: Any) -> Timing:
        return self._time(command, label, repeats=self._arguments.repeats, **options)

    def _time(
        self,
        command: Sequence[object],
        label: str,
        *,
        over: Timing | None = None,
        under: Timing | None = None,
        **options: Any,
    ) -> Timing:
        """Print a row, with the time as a multiple of `over`'s, or how many times faster it is than `under`."""
        timing = time_command(command, folder=self._folder, **options)
        at_least = "" if timing.finished else "over "
        ratio = f"{at_least}{timing.seconds / over.seconds:.2f}x the time" if over else ""
        ratio = f"{under.seconds / timing.seconds:.1f}x faster" if under else ratio
        share = f"{timing.operations / timing.seconds / self._rate:.0%}" if timing.operations else ""
        cells = label, f"{at_least}{timing.seconds:.2f}", f"{timing.megabytes:.0f}", timing.passes or "", share, ratio
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        return timing


def main() -> None:
    parts: dict[str, Callable[[Benchmark], None]] = {
        name: part for name, part in vars(Benchmark).items() if name[0] != "_"
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work", type=Path, required=True, help="folder for the cohorts, which take 6 GB")
    parser.add_argument("--mouse", type=Path, help="prefix of GEMMA's mouse_hs1940")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--repeats", type=int, default=3, help="runs of each short command; the median is shown")
    parser.add_argument("--peer-limit", type=float, default=120, help="seconds after which BOLT-LMM is stopped")
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments)
    for name in arguments.parts:
        parts[name](benchmark)


if __name__ == "__main__":
    main()

"""Time gwas-mcei beside an earlier release, PLINK 2 and GEMMA. See docs/performance.md.

    python workflows/benchmark.py --work DIR [--release PYTHON] [--mouse PREFIX] [--parts array phenome ...]

A rival that is not installed is skipped. Cohorts that are not given are simulated in DIR once, and reused.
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
# numba compiles for these instructions alone.
WITHOUT_VNNI = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi2,+popcnt"}
Command = Sequence[object]


class Benchmark:
    """Each public method is a part, which prints its rows."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._given, self._folder = arguments, arguments.work.resolve()
        self._folder.mkdir(parents=True, exist_ok=True)
        self._release = arguments.release and [arguments.release.absolute(), "-m", "gwas_mcei"]
        print("| work | seconds | peak MB | against | its seconds | speed ratio |\n|---|---|---|---|---|---|")

    def array(self) -> None:
        pca = ["plink2", "--bfile", self._array, "--maf", 0.01, "--pca", 10, "approx", "--out", "pca"]
        theirs, one = self._time(pca) if shutil.which("plink2") else None, ("one trait", self._one)
        self._print("one trait", self._one, "PLINK 2's PCA", theirs)
        self._print("five traits", self._time([*GWAS_MCEI, *self._array_scan(5)]), "PLINK 2's PCA", theirs)
        self._print("`--method lmm`", self._time([*GWAS_MCEI, *self._array_scan(1), "--method", "lmm"]), *one)
        self._print("one trait", self._one, "the release", self._of_release(self._array_scan(1)))

    def designs(self) -> None:
        for label, cohort, events in ("the array", self._array, 0.05), ("mice", self._given.mouse, 0.5):
            if cohort is None:
                continue
            table = self._traits(cohort, f"{cohort.name}.designs", "--traits", 1, "--events", events)
            scan = [*GWAS_MCEI, "scan", "--bfile", cohort, "--pheno", table, "--no-report", "--out", "out"]
            scan += ["--covar", table, "--covar-name", "exposed"]
            plain = self._time([*scan, *(trait := ["--pheno-name", "trait1"])])
            for name, options in {
                "a time to an event": ["--time", "time", "--event", "event"],
                "an interaction": [*trait, "--interaction", "exposed"],
                "the genotypic test": [*trait, "--coding", "genotypic"],
            }.items():
                timing = self._time([*scan, *options])
                self._print(f"{label}, {name}", timing, "a quantitative scan", plain)

    def findings(self) -> None:
        _, *inputs, _, _, _ = self._array_scan(7)
        scan = "the scan", self._time([*GWAS_MCEI, "scan", *inputs, "--out", "out"])
        self._print("signals, seven traits", self._time([*GWAS_MCEI, "signals", *inputs, "--out", "out"]), *scan)
        shutil.rmtree(model := self._folder / "predicting", ignore_errors=True)
        self._print("fit, with weights", self._run([*GWAS_MCEI, "fit", *inputs, "--out", model]), *scan)
        predict = [*GWAS_MCEI, "predict", "--bfile", self._array, "--model", model, "--out", "out/scores.tsv"]
        self._print("predict", self._time(predict), *scan)

    def processors(self) -> None:
        scan = [*GWAS_MCEI, *self._array_scan(1)]
        self._run(scan, variables=WITHOUT_VNNI)
        self._print("AVX2 alone", self._time(scan, variables=WITHOUT_VNNI), "one trait", self._one)

    def sizes(self) -> None:
        samples = Path(f"{self._array}.fam").read_text().splitlines(keepends=True)
        for count in (500, 1000, 2000, 3000, 5000):
            (self._folder / "keep.txt").write_text("".join(samples[:: len(samples) // count][:count]))
            timing = self._time([*GWAS_MCEI, *self._array_scan(1), "--keep", "keep.txt"])
            self._print(f"{count:,} of its samples", timing, "one trait", self._one)

    def cluster(self) -> None:
        one = self._one
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
        dask, quiet = [sys.executable, "-m", "dask"], ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        worker = [*dask, "worker", address, "--nthreads", "1", "--no-nanny", "--host", "127.0.0.1", *quiet]
        with ExitStack() as stack:
            for command in ([*dask, "scheduler", "--host", address, *quiet], worker, worker):
                process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
                stack.callback(process.terminate)
            self._run(scan := [*GWAS_MCEI, *self._array_scan(1), "--scheduler", address])
            self._print("two worker processes", self._time(scan), "one trait", one)

    def phenome(self) -> None:
        sequence = self._sequence
        traits = self._traits(sequence, "holes", "--traits", 100, "--missing", 0.1)
        theirs = self._of_release(_scan(sequence, traits))
        self._print(
            "the sequence, 100 traits", self._time([*GWAS_MCEI, *_scan(sequence, traits)]), "the release", theirs
        )

    def expression(self) -> None:
        cohort = self._given.hapmap or self._cohort("small", 957, 14_000)
        traits = self._traits(cohort, "expression", "--traits", 1000, "--causal", 1, "--heritability", 0.1)
        first = ",".join(f"trait{number}" for number in range(1, 101))
        theirs = self._of_release(_scan(cohort, traits, "--pheno-name", first))
        self._print(
            "957 samples, 1,000 traits", self._time([*GWAS_MCEI, *_scan(cohort, traits)]), "the release, 100", theirs
        )

    def step_two(self) -> None:
        self._step_two("the sequence's .bed", self._sequence, [["--bfile", self._sequence]])

    def dosages(self) -> None:
        common = [self._cohort(f"imputed{n}", n, variants) for n, variants in ((10_000, 50_000), (200_000, 2500))]
        for label, cohort, method in (
            ("100,000 of the sequence's variants", self._sequence, "mcei"),
            ("10,000 x 50,000", common[0], "mcei"),
            ("200,000 x 2,500", common[1], "pca"),
        ):
            prefix = self._folder / f"{cohort.name}.dosages"
            if not Path(f"{prefix}.pgen").exists():
                self._run([sys.executable, HERE / "imputed.py", "--bfile", cohort, "--out", prefix, "--first", 100_000])
            files: list[list[Any]] = [["--bgen", f"{prefix}.bgen", "--ref-first"], ["--pfile", prefix]]
            self._step_two(label, cohort, files, "--method", method)

    def mouse(self) -> None:
        if (mouse := self._given.mouse) is None:
            return
        self._run(scan := [*GWAS_MCEI, *_scan(mouse, None, "--pheno-name", "pheno1")])
        steps = 'gemma -bfile "$0" -outdir out -gk 2 && gemma -bfile "$0" -outdir out -k out/result.sXX.txt -lmm 1'
        theirs = self._time(["sh", "-c", steps, mouse]) if shutil.which("gemma") else None
        self._print("mouse CD8", ours := self._time(scan), "GEMMA", theirs)
        call = "import sys, gwas_mcei; gwas_mcei.scan(sys.argv[1], pheno_name='pheno1')"
        self._print("through Python", self._time([sys.executable, "-c", call, mouse]), "mouse CD8", ours)
        workflow = [sys.executable, "-m", "snakemake", "-s", HERE.parent / "snakemake" / "Snakefile", "--cores", "all"]
        timing = self._run([*workflow, "-d", "out", "--config", f"bfile={mouse}", "pheno_name=pheno1"])
        self._print("the whole workflow", timing, "mouse CD8", ours)

    def scale(self) -> None:
        for name, samples, variants in ("tall", 100_000, 100_000), ("wide", 10_000, 3_000_000):
            traits = self._traits(cohort := self._cohort(name, samples, variants), name, "--traits", 20)
            timing = self._run([*GWAS_MCEI, *_scan(cohort, traits, "--memory", "2G")])
            self._print(f"{samples:,} x {variants:,}, 20 traits in {timing.passes:.0f} passes, `--memory 2G`", timing)

    def gpu(self) -> None:
        for samples, count in (10_000, 1), (10_000, 20), (100_000, 1), (100_000, 20):
            cohort = self._cohort(name := "base" if samples == 10_000 else "tall", samples, 100_000)
            names = ",".join(f"trait{number + 1}" for number in range(count))
            scan = [*GWAS_MCEI, *_scan(cohort, self._traits(cohort, name, "--traits", 20), "--pheno-name", names)]
            on_gpu = self._time([*scan, "--device", "cuda"])
            self._print(f"GPU, {samples:,} x 100,000, {count} traits", on_gpu, "the processor", self._time(scan))

    @cached_property
    def _array(self) -> Path:
        return self._given.array or self._cohort("base", 10_000, 100_000)

    @cached_property
    def _sequence(self) -> Path:
        return self._given.sequence or self._cohort("sequence", 10_000, 377_000, "--rare", 0.9)

    @cached_property
    def _one(self) -> Timing:
        self._run(scan := [*GWAS_MCEI, *self._array_scan(1)])  # Compile, and fill the page cache.
        return self._time(scan)

    def _array_scan(self, n_traits: int) -> list[object]:
        traits = (
            Path(f"{self._array}.pheno.tsv") if self._given.array else self._traits(self._array, "base", "--traits", 20)
        )
        with traits.open() as table:
            return _scan(self._array, traits, "--pheno-name", ",".join(table.readline().split()[2 : 2 + n_traits]))

    def _step_two(self, label: str, cohort: Path, files: list[list[Any]], *options: str) -> None:
        """Each release tests against a model that it has fitted itself."""
        trait, timings = self._traits(cohort, f"{cohort.name}.one", "--traits", 1), []
        for number, program in enumerate(filter(None, [GWAS_MCEI, self._release])):
            if not (model := self._folder / f"{cohort.name}.model{number}").exists():
                self._run([*program, "fit", *_inputs(cohort, trait), *options, "--out", model])
            scans = [[*program, "scan", *file, "--model", model, "--no-report", "--out", "out"] for file in files]
            timings.append(list(map(self._time, scans)))
        for file, ours, *theirs in zip(files, *timings, strict=True):
            self._print(f"step two, `{file[0]}`, {label}", ours, "the release", *theirs)

    def _of_release(self, words: Command) -> Timing | None:
        return self._time([*self._release, *words]) if self._release else None

    def _cohort(self, name: str, samples: int, variants: int, *options: object) -> Path:
        if not (self._folder / f"{name}.bed").exists():
            size = ["--samples", samples, "--variants", variants, "--siblings", 0.3]
            self._run([*GWAS_MCEI, "simulate", *size, *options, "--out", name])
        return self._folder / name

    def _traits(self, cohort: Path, name: str, *options: object) -> Path:
        if not (path := self._folder / f"{name}.traits.tsv").exists():
            self._run([sys.executable, HERE / "benchmark_traits.py", cohort, path, *options])
        return path

    def _run(self, command: Command, **options: Any) -> Timing:
        return time_command(command, folder=self._folder, **options)

    def _time(self, command: Command, **options: Any) -> Timing:
        return self._run(command, repeats=self._given.repeats, **options)

    def _print(self, label: str, ours: Timing, rival: str = "", theirs: Timing | None = None) -> None:
        against = [rival, f"{theirs.seconds:.1f}", f"{theirs.seconds / ours.seconds:.2f}"] if theirs else [""] * 3
        print("|", " | ".join([label, f"{ours.seconds:.1f}", f"{ours.megabytes:.0f}", *against]), "|", flush=True)


def _inputs(cohort: Path, traits: Path | None) -> list[object]:
    covariates = Path(f"{cohort}.covar.tsv")
    return ["--bfile", cohort, *["--pheno", traits] * bool(traits), *["--covar", covariates] * covariates.exists()]


def _scan(cohort: Path, traits: Path | None, *options: object) -> list[object]:
    return ["scan", *_inputs(cohort, traits), *options, "--no-report", "--out", "out"]


def main() -> None:
    parts: dict[str, Callable[[Benchmark], None]] = {
        name: part for name, part in vars(Benchmark).items() if name[0] != "_"
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work", type=Path, required=True, help="folder for the cohorts, which take 20 GB")
    parser.add_argument("--release", type=Path, help="the Python of an environment that has an earlier release")
    for name, what in {
        "array": "an array cohort, with PREFIX.pheno.tsv",
        "sequence": "a sequenced cohort",
        "hapmap": "HapMap 3",
        "mouse": "GEMMA's mouse_hs1940",
    }.items():
        parser.add_argument(f"--{name}", type=lambda text: Path(text).absolute(), metavar="PREFIX", help=what)
    parser.add_argument("--parts", nargs="+", choices=parts, default=[name for name in parts if name != "gpu"])
    parser.add_argument("--repeats", type=int, default=3, help="runs of each command; the median is shown")
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments)
    for name in arguments.parts:
        parts[name](benchmark)


if __name__ == "__main__":
    main()

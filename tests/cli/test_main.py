import subprocess
import sys

from gwas_mcei.cli.main import COMMANDS, main


def test_help_imports_no_numerical_library():
    script = (
        "import sys; from gwas_mcei.cli.main import COMMANDS, build_parser;"
        "[build_parser([name]).format_help() for name in COMMANDS];"
        "print({'numpy', 'torch', 'pandas', 'dask'} & set(sys.modules))"
    )
    assert "scan" in COMMANDS
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_the_demo_recovers_the_truth(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    rows = {tuple(words[:2]): words for words in map(str.split, capsys.readouterr().out.splitlines())}
    *_, found, _, _, false_hits, inflation = rows["trait", "MCEI"]
    assert int(found) >= 5 and int(false_hits) == 0 and abs(float(inflation) - 1) < 0.1
    assert float(rows["trait", "plain"][-1]) > 1.5
    assert (tmp_path / "results" / "report.html").exists()

"""Run the command line as `python -m gwas_mcei`."""

from gwas_mcei.cli.main import console

if __name__ == "__main__":
    console()

"""Run the command line as `python -m gwas_mcei`."""

import sys

from gwas_mcei.cli.main import main

if __name__ == "__main__":
    sys.exit(main())

"""Where the package finds `export`."""

from gwas_mcei.results.exports import export as export

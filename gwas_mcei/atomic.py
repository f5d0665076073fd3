"""The names of `files.atomic`, for the modules that still import them from here."""

from gwas_mcei.files.atomic import STAGING_PREFIX as STAGING_PREFIX
from gwas_mcei.files.atomic import staged as staged

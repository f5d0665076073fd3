"""Progress bars, drawn only on a terminal and only when the log is on."""

import logging

from tqdm import tqdm


def progress_bar(description: str, total: int) -> tqdm:
    """Return a bar that vanishes when it is closed."""
    logging_on = logging.getLogger("gwas_mcei").isEnabledFor(logging.INFO)
    return tqdm(desc=description, total=total, leave=False, delay=0.5, disable=None if logging_on else True)

"""What stops one trait and lets the others go on."""

import numpy as np


class UnfitTraitError(Exception):
    """A trait cannot be fitted, for the reason given."""


TRAIT_FAULTS = (UnfitTraitError, np.linalg.LinAlgError)

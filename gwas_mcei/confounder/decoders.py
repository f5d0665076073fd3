"""Decoders: each treatment on its own, given z. Treatments and their means are centred and scaled throughout."""

import numpy as np
import torch
from torch import Tensor, nn

from gwas_mcei.confounder.encoders import ScaledWeights


class Decoder(nn.Module):
    """Any decoder. `columns` lists the m treatments in question; their natural parameters are (..., m)."""

    def forward(self, z: Tensor, columns: Tensor) -> Tensor:
        """Return the natural parameters."""
        raise NotImplementedError

    def mean(self, natural: Tensor, columns: Tensor) -> Tensor:
        """Return the treatments' expected values."""
        raise NotImplementedError

    def log_density(self, treatments: Tensor, natural: Tensor, columns: Tensor) -> Tensor:
        """Return log p(t_i | z), less any term that does not depend on z."""
        raise NotImplementedError


class LinearDecoder(Decoder):
    """Natural parameters that are linear in z."""

    def __init__(self, weights: np.ndarray, bias: np.ndarray) -> None:
        super().__init__()
        self.weights = ScaledWeights(weights)
        self.bias = nn.Parameter(torch.tensor(bias, dtype=torch.float32))

    def forward(self, z: Tensor, columns: Tensor) -> Tensor:
        return nn.functional.linear(z, self.weights.rows(columns), self.bias.index_select(0, columns))


class GaussianDecoder(LinearDecoder):
    """A linear mean and a fixed variance, as in the paper."""

    def __init__(self, weights: np.ndarray, noise_variance: float = 1.0) -> None:
        super().__init__(weights, np.zeros(len(weights)))
        self.noise_variance = noise_variance

    def mean(self, natural: Tensor, columns: Tensor) -> Tensor:
        return natural

    def log_density(self, treatments: Tensor, natural: Tensor, columns: Tensor) -> Tensor:
        return (treatments - natural).square() * (-0.5 / self.noise_variance)


class BinomialDecoder(LinearDecoder):
    """Counts out of `trials`, with log odds linear in z; one trial gives the Bernoulli decoder.

    A count is `centre + scale * treatment`. The decoder starts tangent to the Gaussian one with these weights.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, weights: np.ndarray, centre: np.ndarray, scale: np.ndarray, *, trials: int) -> None:
        frequency = np.clip(centre / trials, 1e-4, 1 - 1e-4)
        slopes = scale / (trials * frequency * (1 - frequency))
        super().__init__(weights * slopes[:, None], np.log(frequency / (1 - frequency)))
        self.trials = trials
        self.register_buffer("centre", torch.tensor(centre, dtype=torch.float32))
        self.register_buffer("scale", torch.tensor(scale, dtype=torch.float32))

    def mean(self, natural: Tensor, columns: Tensor) -> Tensor:
        return (self.trials * natural.sigmoid() - self.centre[columns]) / self.scale[columns]

    def log_density(self, treatments: Tensor, natural: Tensor, columns: Tensor) -> Tensor:
        counts = self.centre[columns] + self.scale[columns] * treatments
        return counts * natural - self.trials * nn.functional.softplus(natural)

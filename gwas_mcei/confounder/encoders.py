"""Stochastic encoders: a Gaussian z, with independent coordinates, given centred and scaled treatments."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

HIDDEN_UNITS = 16


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The distribution of z; the last axis is its dimension."""

    mean: Tensor
    log_sd: Tensor


class Encoder(nn.Module):
    """Any encoder. A subclass needs only `forward`, from (..., treatments) to a `Gaussian`."""

    def forward(self, treatments: Tensor) -> Gaussian:
        raise NotImplementedError

    def with_swaps(self, treatments: Tensor, columns: Tensor, values: Tensor) -> tuple[Gaussian, Gaussian]:
        """Encode (rows, treatments) as they are, and with one treatment at a time replaced.

        columns: (rows, m), the treatments to replace. values: (rows, m, K), what replaces each.
        The second result has the shape (rows, m, K, dimension).
        """
        chosen = nn.functional.one_hot(columns, treatments.shape[1]).bool()
        return self(treatments), self(torch.where(chosen[:, :, None], values[..., None], treatments[:, None, None]))


class ScaledWeights(nn.Module):
    """A (treatments, width) matrix, learned in units of its columns' starting size so that one step size suits all."""

    unit: Tensor

    def __init__(self, start: np.ndarray) -> None:
        super().__init__()
        weights = torch.tensor(start, dtype=torch.float32)
        self.register_buffer("unit", weights.square().mean(0).sqrt().clamp(min=1e-12))
        self.relative = nn.Parameter(weights / self.unit)

    def rows(self, rows: Tensor) -> Tensor:
        # Unlike indexing, an embedding sums its gradients in a fixed order.
        return nn.functional.embedding(rows, self.relative) * self.unit

    def numpy(self) -> np.ndarray:
        return (self.relative * self.unit).detach().numpy()


class LinearEncoder(Encoder):
    """A linear mean and a constant variance. Subclasses put a network on this first layer.

    Replacing a treatment moves the first layer by one row of its weights, so no swap needs a product of its own.
    """

    def __init__(self, weights: np.ndarray, log_sd: np.ndarray) -> None:
        super().__init__()
        self.weights = ScaledWeights(weights)
        self.log_sd = nn.Parameter(torch.tensor(log_sd, dtype=torch.float32))

    def head(self, layer: Tensor) -> Gaussian:
        """Return z's distribution given the first layer."""
        return Gaussian(layer, self.log_sd.expand_as(layer))

    def first_layer(self, treatments: Tensor) -> Tensor:
        return treatments @ self.weights.relative * self.weights.unit

    def forward(self, treatments: Tensor) -> Gaussian:
        return self.head(self.first_layer(treatments))

    def with_swaps(self, treatments: Tensor, columns: Tensor, values: Tensor) -> tuple[Gaussian, Gaussian]:
        layer = self.first_layer(treatments)
        changes = values - treatments.gather(1, columns)[..., None]
        moved = layer[:, None, None] + changes[..., None] * self.weights.rows(columns)[:, :, None]
        return self.head(layer), self.head(moved)


class PaperEncoder(LinearEncoder):
    """The paper's encoder: a linear mean, and a variance from a two-layer network.

    The first layer holds the mean and then `hidden`, the (treatments, units) weights of the network's own layer.
    """

    def __init__(self, weights: np.ndarray, log_sd: np.ndarray, hidden: np.ndarray) -> None:
        super().__init__(np.hstack([weights, hidden]), log_sd)
        self.hidden_bias = nn.Parameter(torch.zeros(hidden.shape[1]))
        self.to_log_sd = nn.Parameter(torch.zeros(hidden.shape[1], len(log_sd)))

    def head(self, layer: Tensor) -> Gaussian:
        mean, hidden = layer.split([len(self.log_sd), len(self.hidden_bias)], dim=-1)
        return Gaussian(mean, self.log_sd + torch.relu(hidden + self.hidden_bias) @ self.to_log_sd)


class NeuralEncoder(LinearEncoder):
    """A linear layer, then a residual tanh network for the mean and the variance. It starts as the linear encoder.

    `weights` may have more columns than z has dimensions: the rest feed the network only.
    """

    def __init__(self, weights: np.ndarray, log_sd: np.ndarray, rng: np.random.Generator) -> None:
        super().__init__(weights, log_sd)
        width = weights.shape[1]
        units = max(HIDDEN_UNITS, 2 * len(log_sd))
        self.to_hidden = nn.Parameter(torch.tensor(rng.normal(size=(width, units)) / width**0.5, dtype=torch.float32))
        self.hidden_bias = nn.Parameter(torch.tensor(rng.normal(size=units), dtype=torch.float32))
        self.to_output = nn.Parameter(torch.zeros(units, 2 * len(log_sd)))

    def head(self, layer: Tensor) -> Gaussian:
        shift, spread = (torch.tanh(layer @ self.to_hidden + self.hidden_bias) @ self.to_output).chunk(2, dim=-1)
        return Gaussian(layer[..., : len(self.log_sd)] + shift, self.log_sd + spread)


def linear_log_sd(eigenvalues: np.ndarray, threshold: float) -> np.ndarray:
    """Return the encoder's noise at the linear optimum, for components above the threshold scaled to unit variance."""
    return np.log(threshold / (eigenvalues - threshold)) / 2


def make_encoder(
    name: str, weights: np.ndarray, log_sd: np.ndarray, rng: np.random.Generator, *, extra_units: int = HIDDEN_UNITS
) -> LinearEncoder:
    """Return the "linear", "paper" or "mlp" encoder that starts as z ~ N(t @ weights, exp(2 log_sd)).

    extra_units: how many random projections of the treatments the networks start with beside z.
    """
    if name == "linear":
        return LinearEncoder(weights, log_sd)
    extra = rng.normal(size=(len(weights), extra_units)) * np.sqrt(np.sum(weights**2) / max(1, weights.size))
    if name == "paper":
        return PaperEncoder(weights, log_sd, extra)
    return NeuralEncoder(np.hstack([weights, extra]), log_sd, rng)

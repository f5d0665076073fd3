"""Algorithm 1 of the paper: stochastic gradient ascent on the MCLBO, and the held-out score that chooses alpha."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from gwas_mcei.confounder.bound import Objective, mclbo
from gwas_mcei.confounder.decoders import Decoder
from gwas_mcei.confounder.encoders import Encoder
from gwas_mcei.errors import InputError

BATCH_ROWS = 128
_WARM_UP_SHARE = 0.1
_COMPLETION_ROUNDS = 4
_COMPLETION_COLUMNS = 16
_COMPLETION_ROWS = 512


def train(
    encoder: Encoder,
    decoder: Decoder,
    batches: Iterable[Tensor],
    objective: Objective,
    *,
    steps: int,
    learning_rate: float = 0.01,
    seed: int = 0,
) -> np.ndarray:
    """Climb the bound in place, one (rows, treatments) batch a step, and return its estimate at each step."""
    generator = torch.Generator().manual_seed(seed)
    return ascend(
        nn.ModuleList([encoder, decoder]),
        lambda batch: mclbo(encoder, decoder, batch, objective, generator).value,
        batches,
        steps=steps,
        learning_rate=learning_rate,
    )


def ascend(
    model: nn.Module,
    estimate: Callable[[Tensor], Tensor],
    batches: Iterable[Tensor],
    *,
    steps: int,
    learning_rate: float,
) -> np.ndarray:
    """Maximise by Adam. The step size warms up, which spares a good start, and then falls to zero."""
    optimiser = torch.optim.Adam(model.parameters(), maximize=True, fused=True)
    values = []
    for step, batch in enumerate(islice(batches, steps)):
        warmth = min(1.0, (step + 1) / (_WARM_UP_SHARE * steps))
        optimiser.param_groups[0]["lr"] = learning_rate * warmth * (1 + math.cos(math.pi * step / steps)) / 2
        optimiser.zero_grad()
        value = estimate(batch)
        if not value.isfinite():
            raise InputError("training diverged: look for extreme values, or use the linear Gaussian model")
        value.backward()
        optimiser.step()
        values.append(value.item())
    return np.array(values)


def minibatches(rows: Tensor, rng: np.random.Generator, size: int = BATCH_ROWS) -> Iterator[Tensor]:
    """Yield shuffled batches of about `size` rows, epoch after epoch."""
    while True:
        for chosen in np.array_split(rng.permutation(len(rows)), max(1, len(rows) // size)):
            yield rows[chosen]


@torch.no_grad()
def completion_errors(encoder: Encoder, decoder: Decoder, held_out: Tensor) -> np.ndarray:
    """Return each row's mean of -log p(t_i | t_-i): how badly a treatment is predicted from the others.

    The hidden treatment enters the encoder first as its mean, then as its own latest prediction, so that z is
    not left short of that treatment's share.
    """
    errors = torch.zeros(len(held_out))
    for rows, total in zip(held_out.split(_COMPLETION_ROWS), errors.split(_COMPLETION_ROWS), strict=True):
        for columns in torch.arange(rows.shape[1]).split(_COMPLETION_COLUMNS):
            guess = torch.zeros(len(rows), len(columns))
            for _ in range(_COMPLETION_ROUNDS):
                _, parts = encoder.with_swaps(rows, columns.expand(len(rows), -1), guess[..., None])
                natural = decoder(parts.mean[:, :, 0], columns).diagonal(dim1=1, dim2=2)
                guess = decoder.mean(natural, columns)
            total -= decoder.log_density(rows[:, columns], natural, columns).sum(1)
    return errors.double().numpy() / held_out.shape[1]

"""The multiple causal lower bound (MCLBO; Ranganath and Perotte, equation 3), for any encoder and decoder."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gwas_mcei.confounder.decoders import Decoder
from gwas_mcei.confounder.encoders import Encoder, Gaussian
from gwas_mcei.confounder.linear import BOUND_SAMPLES


@dataclass(frozen=True)
class Objective:
    """What is maximised, and how much of it each minibatch samples.

    alpha: the price of each treatment's additional mutual information with z.
    total_correlation: the price of dependence between the coordinates of z.
    samples: K, the values drawn for a treatment that is left out.
    swapped, reconstructed: at most this many treatments enter each of the two sums, which are scaled up to match.
    """

    alpha: float
    total_correlation: float = 0.0
    samples: int = BOUND_SAMPLES
    swapped: int = 16
    reconstructed: int = 8192


@dataclass(frozen=True, eq=False)
class Bound:
    """Estimates per row, in nats, that gradients flow through.

    information: -sum_i (G(z | t_-i) + H(z | t)), an upper bound on sum_i I(t_i, z | t_-i).
    value: reconstruction - alpha * information, less any total-correlation penalty.
    """

    reconstruction: Tensor
    information: Tensor
    value: Tensor


def mclbo(encoder: Encoder, decoder: Decoder, batch: Tensor, objective: Objective, generator: torch.Generator) -> Bound:
    """Estimate the bound on (rows, treatments), two rows or more. Without the penalty the estimate is unbiased."""
    n_rows, n_treatments = batch.shape
    if n_treatments <= objective.swapped:
        swapped = torch.arange(n_treatments).expand(n_rows, -1)
    else:
        swapped = torch.randint(n_treatments, (n_rows, objective.swapped), generator=generator)
    # Other rows of the batch give draws from each treatment's marginal distribution.
    steps = torch.randint(1, n_rows, (*swapped.shape, objective.samples), generator=generator)
    donors = (torch.arange(n_rows)[:, None, None] + steps) % n_rows
    whole, parts = encoder.with_swaps(batch, swapped, batch[donors, swapped[..., None]])

    # A mirrored pair cancels the terms that are odd in the noise, which otherwise drown the information.
    noise = torch.randn(whole.mean.shape, generator=generator)
    noise = torch.stack([noise, -noise])
    information = n_treatments * _additional_information(whole, parts, noise).mean()

    columns = torch.randperm(n_treatments, generator=generator)[: objective.reconstructed].sort().values
    natural = decoder(whole.mean + whole.log_sd.exp() * noise, columns)
    targets = batch.T[columns].T.contiguous()  # Genotypes arrive a variant a row, which makes this order the fast one.
    reconstruction = n_treatments * decoder.log_density(targets, natural, columns).mean()

    value = reconstruction - objective.alpha * information
    if objective.total_correlation:
        value = value - objective.total_correlation * total_correlation(whole)
    return Bound(reconstruction, information, value)


def _additional_information(whole: Gaussian, parts: Gaussian, noise: Tensor) -> Tensor:
    """Return log p(z | t) - log mean_k p(z | t_-i, t_i^k) at z = mean + sd * noise, as (draws, rows, m)."""
    mean, log_sd, noise = whole.mean[:, None, None], whole.log_sd[:, None, None], noise[:, :, None, None]
    # Only differences are formed: one variant of 100,000 moves a log density by less than float32 resolves.
    narrowing = log_sd - parts.log_sd
    shift = (mean - parts.mean) * (-parts.log_sd).exp() + noise * narrowing.expm1()
    log_ratios = (narrowing - shift * (noise + shift / 2)).sum(-1)
    return math.log(log_ratios.shape[-1]) - log_ratios.double().logsumexp(-1)


def total_correlation(z: Gaussian) -> Tensor:
    """Return the total correlation of a Gaussian with the covariance that z has over the rows."""
    centred = z.mean - z.mean.mean(0)
    covariance = centred.T @ centred / len(centred) + torch.diag((2 * z.log_sd).exp().mean(0))
    return (covariance.diagonal().log().sum() - covariance.logdet()) / 2

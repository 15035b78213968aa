"""Random numbers. `generator` is a NumPy one, made from the device generator's seed and offset."""

import math
from typing import Any

import ml_dtypes
import numpy as np
from numpy.random import Generator

from openreg.kernels._arrays import Array, is_exact
from openreg_sdk.kernels import kernel


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise RuntimeError(message)


def _reals(x: Array) -> Array:
    _require(not is_exact(x), f"This distribution needs a floating dtype, not {x.dtype}")
    return x[..., None].view(x.real.dtype) if x.dtype.kind == "c" else x


@kernel("uniform_", widen=False, check=False)
def uniform(x: Array, low: float, high: float, *, generator: Generator) -> None:
    _require(low <= high, f"uniform_ expects to return a [from, to) range, but {low} > {high}")
    x = _reals(x)
    drawn = generator.random(x.shape, np.float64 if x.itemsize == 8 else np.float32)
    if (low, high) == (0, 1) and x.itemsize >= 4:
        x[...] = drawn
        return
    x[...] = low + (high - low) * drawn
    # Rounding can reach the upper end, which is not in the range.
    x[x == x.dtype.type(high)] = low


@kernel("normal_", check=False)
def normal(x: Array, mean: float, std: float, *, generator: Generator) -> None:
    _require(std >= 0, f"normal expects std >= 0.0, but found std {std}")
    std = std / math.sqrt(2) if x.dtype.kind == "c" else std
    x = _reals(x)
    x[...] = mean + std * generator.standard_normal(x.shape, x.dtype)


@kernel("bernoulli_.float", "bernoulli_.Tensor", check=False)
def bernoulli(x: Array, p: Any, *, generator: Generator) -> None:
    _require(np.all((p >= 0) & (p <= 1)), "bernoulli_ expects p to be in [0, 1]")
    x[...] = generator.random(x.shape) < p


@kernel("bernoulli.out", check=False, tensors=True)
def bernoulli_of(p: Any, *, generator: Any, out: Any) -> None:
    out.resize_(p.shape).bernoulli_(p, generator=generator)


@kernel("random_", "random_.to", "random_.from", widen=False, check=False)
def integers(x: Array, *bounds: Any, generator: Generator) -> None:
    if is_exact(x):
        limit = 2 if x.dtype == bool else int(np.iinfo(x.dtype).max) + 1
    else:
        limit = 2 ** (int(ml_dtypes.finfo(x.dtype).nmant) + 1) + 1
    low, high = bounds if len(bounds) == 2 else (0, *(bounds or [None]))
    high = limit if high is None else high
    _require(low < high, f"random_ expects 'from' to be less than 'to', but got {low} and {high}")
    _require(high <= limit or not is_exact(x), f"to - 1 is out of bounds for {x.dtype}")
    x[...] = generator.integers(low, high, x.shape)


@kernel("exponential_", widen=False, check=False)
def exponential(x: Array, rate: float, *, generator: Generator) -> None:
    _require(rate > 0, f"exponential_ expects lambda > 0.0, but found lambda={rate}")
    # As on CUDA, never zero for a finite rate.
    smallest = float(ml_dtypes.finfo(_reals(x).dtype).smallest_subnormal) * (rate < math.inf)
    x[...] = np.maximum(generator.exponential(1 / rate, x.shape), smallest)


@kernel("cauchy_")
def cauchy(x: Array, median: float, sigma: float, *, generator: Generator) -> None:
    x[...] = median + sigma * generator.standard_cauchy(x.shape)


@kernel("geometric_")
def geometric(x: Array, p: float, *, generator: Generator) -> None:
    x[...] = generator.geometric(p, x.shape)


@kernel("log_normal_")
def log_normal(x: Array, mean: float, std: float, *, generator: Generator) -> None:
    x[...] = generator.lognormal(mean, std, x.shape)


@kernel("rrelu_with_noise")
def randomized_relu(
    x: Array, noise: Array, low: float, high: float, training: bool, generator: Generator
) -> Array:
    if not training:
        return np.where(x > 0, x, x * ((low + high) / 2))
    noise[...] = np.where(x > 0, 1, generator.uniform(low, high, x.shape))
    return x * noise


@kernel("randperm.generator_out")
def permutation(n: int, *, generator: Generator, out: Array) -> None:
    out[...] = generator.permutation(n).reshape(out.shape)


@kernel("poisson")
def poisson(rate: Array, generator: Generator) -> Array:
    return np.asarray(generator.poisson(rate), rate.dtype)


@kernel("binomial", check=False)
def binomial(count: Array, p: Array, generator: Generator) -> Array:
    return np.asarray(generator.binomial(count.astype(np.int64), p), count.dtype)


@kernel("_standard_gamma", check=False)
def gamma(shape: Array, generator: Generator) -> Array:
    drawn = np.asarray(generator.standard_gamma(shape), shape.dtype)
    return np.maximum(drawn, np.finfo(shape.dtype).tiny)


@kernel("_sample_dirichlet", check=False)
def dirichlet(concentration: Array, generator: Generator) -> Array:
    drawn = gamma(concentration.astype(float), generator)
    limits = np.finfo(concentration.dtype)
    shares = (drawn / drawn.sum(-1, keepdims=True)).astype(concentration.dtype)
    return shares.clip(limits.tiny, 1 - limits.epsneg)


@kernel("multinomial")
def multinomial(weights: Array, count: int, replacement: bool, *, generator: Generator) -> Array:
    _require(not is_exact(weights), "multinomial only supports floating-point dtypes for input")
    _require(count > 0, "cannot sample n_sample <= 0 samples")
    _require(
        (weights >= 0).all() and np.isfinite(weights).all() and weights.any(-1).all(),
        "probability tensor contains either `inf`, `nan` or element < 0, or sums to 0",
    )
    if not replacement:
        _require(count <= weights.shape[-1], "cannot sample n_sample > prob_dist.size(-1) samples")
        waits = generator.standard_exponential(weights.shape) / weights
        return waits.argmin(-1, keepdims=True) if count == 1 else waits.argsort(-1)[..., :count]
    # One search serves all rows: row r's distribution function runs from r to r + 1.
    steps = np.atleast_2d(weights).cumsum(-1, dtype=float)
    rows = np.arange(len(steps))[:, None]
    points = generator.random((len(steps), count)) + rows
    found = (steps / steps[:, -1:] + rows).ravel().searchsorted(points, "right")
    return (found - rows * weights.shape[-1]).reshape(*weights.shape[:-1], count)

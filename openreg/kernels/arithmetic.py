"""Elementwise arithmetic. Inputs arrive promoted to one dtype, and `out` arrives sized."""

from typing import Any

import numpy as np

from openreg.kernels._arrays import Array, Scalar, cast, is_exact
from openreg_sdk.kernels import kernel, kernel_table

# The ufunc behind np.clip, without three layers of Python.
_clip = np._core.umath.clip  # type: ignore[attr-defined]

kernel_table(
    {
        "acos.out": np.arccos,
        "acosh.out": np.arccosh,
        "asin.out": np.arcsin,
        "asinh.out": np.arcsinh,
        "atan.out": np.arctan,
        "atan2.out": np.arctan2,
        "atanh.out": np.arctanh,
        "ceil.out": np.ceil,
        "conj_physical.out": np.conjugate,
        "copysign.out": np.copysign,
        "cos.out": np.cos,
        "cosh.out": np.cosh,
        "div.out": np.divide,
        "exp.out": np.exp,
        "exp2.out": np.exp2,
        "expm1.out": np.expm1,
        "floor.out": np.floor,
        "fmax.out": np.fmax,
        "fmin.out": np.fmin,
        "gcd.out": np.gcd,
        "hypot.out": np.hypot,
        "lcm.out": np.lcm,
        "log.out": np.log,
        "log10.out": np.log10,
        "log1p.out": np.log1p,
        "log2.out": np.log2,
        "logaddexp2.out": np.logaddexp2,
        "maximum.out": np.maximum,
        "minimum.out": np.minimum,
        "mul.out": np.multiply,
        "neg.out": np.negative,
        "reciprocal.out": np.reciprocal,
        "sin.out": np.sin,
        "sinh.out": np.sinh,
        "sqrt.out": np.sqrt,
        "tan.out": np.tan,
        "tanh.out": np.tanh,
        "trunc.out": np.trunc,
        "abs": np.absolute,
        "angle": lambda x: (
            np.angle(x)
            if np.iscomplexobj(x)
            else np.where(x != x, x, (x < 0) * np.pi).astype(x.dtype)
        ),
        "clamp_max.out": lambda x, high, *, out: np.minimum(x, cast(high, x.dtype), out=out),
        "clamp_min.out": lambda x, low, *, out: np.maximum(x, cast(low, x.dtype), out=out),
        "clamp_max.Tensor_out": np.minimum,
        "clamp_min.Tensor_out": np.maximum,
        "fmod.Tensor_out": lambda x, y, *, out: np.fmod(x, _divisor(y), out=out),
        "remainder.Tensor_out": lambda x, y, *, out: np.remainder(x, _divisor(y), out=out),
        "remainder.Scalar_Tensor": lambda x, y: cast(x, y.dtype) % _divisor(y),
        "floor_divide": lambda x, y: x // _divisor(y),
        "frexp.Tensor": np.frexp,
        "round": lambda x: x.round(),
        "round.decimals": lambda x, *, decimals: x.round(decimals),
        "rsqrt.out": lambda x, *, out: np.reciprocal(np.sqrt(x), out=out),
        "rsub.Tensor": lambda x, y, *, alpha: y - cast(alpha, x.dtype) * x,
    }
)
kernel("nextafter.out", widen=False)(np.nextafter)


def _divisor(y: Array) -> Array:
    if is_exact(y) and not y.all():
        raise RuntimeError("ZeroDivisionError")
    return y


@kernel("add.out")
def add(x: Array, y: Array, *, alpha: Scalar, out: Array) -> None:
    np.add(x, y if alpha == 1 else cast(alpha, y.dtype) * y, out)


@kernel("sub.out")
def sub(x: Array, y: Array, *, alpha: Scalar, out: Array) -> None:
    np.subtract(x, y if alpha == 1 else cast(alpha, y.dtype) * y, out)


@kernel("div.Tensor_mode")
def div(x: Array, y: Array, *, rounding_mode: str | None) -> Array:
    if rounding_mode == "floor":
        return x // _divisor(y)
    if rounding_mode == "trunc":
        return (x - np.fmod(x, _divisor(y))) // y if is_exact(x) else np.trunc(x / y)
    return x / y


@kernel("addcmul.out")
def add_product(x: Array, a: Array, b: Array, *, value: Scalar, out: Array) -> None:
    np.add(x, (a if value == 1 else cast(value, a.dtype) * a) * b, out)


@kernel("addcdiv.out")
def add_quotient(x: Array, a: Array, b: Array, *, value: Scalar, out: Array) -> None:
    np.add(x, (a if value == 1 else value * a) / b, out)


@kernel("clamp.out", "clamp.Tensor_out")
def clamp(x: Array, low: Scalar, high: Scalar, *, out: Array) -> None:
    if type(low) is type(high) is float:
        _clip(x, low, high, out)
    else:
        low, high = (bound if bound is None else cast(bound, x.dtype) for bound in (low, high))
        x.clip(low, high, out)


@kernel("sign", "sgn")
def sign(x: Array) -> Array:
    if np.iscomplexobj(x):
        return np.sign(x)
    return x if x.dtype == bool else (x > 0).astype(x.dtype) - (x < 0)


@kernel("lerp.Scalar", "lerp.Tensor")
def lerp(start: Array, end: Array, weight: Scalar) -> Array:
    """From the nearer end, so that weights 0 and 1 are exact."""
    if np.ndim(weight) == 0:
        return (
            start + weight * (end - start)
            if abs(weight) < 0.5
            else end - (end - start) * (1 - weight)
        )
    return np.where(
        abs(weight) < 0.5, start + weight * (end - start), end - (end - start) * (1 - weight)
    )


@kernel("pow.Tensor_Scalar")
def power_of_scalar(x: Array, exponent: Any) -> Array:
    if exponent == 3 and not is_exact(x):
        return x * x * x  # GELU's; np.power takes fifty times as long
    return power(x, cast(exponent, x.dtype)) if is_exact(x) else x**exponent


@kernel("pow.Tensor_Tensor")
def power(x: Array, y: Array) -> Array:
    if x.dtype.kind != "i":
        return np.power(x, y).astype(x.dtype, copy=False)
    # NumPy refuses negative exponents. Only 1 and -1 survive them.
    return np.where(y < 0, (abs(x) == 1) * x ** (y & 1), x ** np.maximum(y, 0))


@kernel("pow.Scalar_out")
def scalar_to_power(base: Scalar, y: Array, *, out: Array) -> None:
    out[...] = power(cast(base, out.dtype), y.astype(out.dtype))


@kernel("complex.out")
def make_complex(real: Array, imaginary: Array, *, out: Array) -> None:
    out.real, out.imag = real, imaginary

"""Special functions, from SciPy."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from openreg.kernels._arrays import Array
from openreg_sdk.kernels import kernel, kernel_table


def _polynomial(evaluate: Callable[..., Array], x: Array, n: Array, *, out: Array) -> None:
    n = np.where(np.isfinite(n), n, -1).astype(np.int64)
    out[...] = np.where(n <= 0, n == 0, evaluate(np.maximum(n, 0), x.astype(float)))


def _chebyshev_v_or_w(sign: int, shifted: bool, n: Array, x: Array) -> Array:
    second_kind = special.eval_sh_chebyu if shifted else special.eval_chebyu
    return second_kind(n, x) + sign * second_kind(n - 1, x)


kernel_table(
    {
        "digamma.out": special.psi,
        "erf.out": special.erf,
        "erfc.out": special.erfc,
        "erfinv.out": special.erfinv,
        "i0.out": special.i0,
        "igamma.out": special.gammainc,
        "igammac.out": special.gammaincc,
        "lgamma": lambda x: special.gammaln(np.where(np.isinf(x), np.inf, x)),
        "special_airy_ai": lambda x: special.airy(x)[0],
        "special_bessel_j0.out": special.j0,
        "special_bessel_j1.out": special.j1,
        "special_bessel_y0.out": special.y0,
        "special_bessel_y1.out": special.y1,
        "special_erfcx.out": special.erfcx,
        "special_i0e.out": special.i0e,
        "special_i1.out": special.i1,
        "special_i1e.out": special.i1e,
        "special_log_ndtr.out": special.log_ndtr,
        "special_modified_bessel_i0.out": special.i0,
        "special_modified_bessel_i1.out": special.i1,
        "special_modified_bessel_k0.out": special.k0,
        "special_modified_bessel_k1.out": special.k1,
        "special_ndtri.out": special.ndtri,
        "special_scaled_modified_bessel_k0.out": special.k0e,
        "special_scaled_modified_bessel_k1.out": special.k1e,
        "special_spherical_bessel_j0": lambda x: special.spherical_jn(0, abs(x)).astype(x.dtype),
        "special_zeta.out": special.zeta,
        "special_chebyshev_polynomial_t.out": partial(_polynomial, special.eval_chebyt),
        "special_chebyshev_polynomial_u.out": partial(_polynomial, special.eval_chebyu),
        "special_chebyshev_polynomial_v.out": partial(
            _polynomial, partial(_chebyshev_v_or_w, -1, False)
        ),
        "special_chebyshev_polynomial_w.out": partial(
            _polynomial, partial(_chebyshev_v_or_w, 1, False)
        ),
        "special_shifted_chebyshev_polynomial_v.out": partial(
            _polynomial, partial(_chebyshev_v_or_w, -1, True)
        ),
        "special_shifted_chebyshev_polynomial_w.out": partial(
            _polynomial, partial(_chebyshev_v_or_w, 1, True)
        ),
        "special_hermite_polynomial_h.out": partial(_polynomial, special.eval_hermite),
        "special_hermite_polynomial_he.out": partial(_polynomial, special.eval_hermitenorm),
        "special_laguerre_polynomial_l.out": partial(_polynomial, special.eval_laguerre),
        "special_legendre_polynomial_p.out": partial(_polynomial, special.eval_legendre),
        "special_shifted_chebyshev_polynomial_t.out": partial(_polynomial, special.eval_sh_chebyt),
        "special_shifted_chebyshev_polynomial_u.out": partial(_polynomial, special.eval_sh_chebyu),
    }
)


@kernel("polygamma.out")
def polygamma(n: int, x: Array, *, out: Array) -> None:
    out[...] = special.polygamma(n, x.astype(float))

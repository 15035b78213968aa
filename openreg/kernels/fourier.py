"""Fourier transforms, from SciPy."""

from scipy import fft

from openreg.kernels._arrays import Array, Ints
from openreg_sdk.kernels import kernel

# PyTorch's codes divide by 1, by the root of the length, or by the length.
_FORWARD_NORMS = ("backward", "ortho", "forward")
_INVERSE_NORMS = _FORWARD_NORMS[::-1]


@kernel("_fft_c2c")
def complex_to_complex(x: Array, dims: Ints, norm: int, forward: bool) -> Array:
    if forward:
        return fft.fftn(x, axes=dims, norm=_FORWARD_NORMS[norm])
    return fft.ifftn(x, axes=dims, norm=_INVERSE_NORMS[norm])


@kernel("_fft_r2c")
def real_to_complex(x: Array, dims: Ints, norm: int, one_sided: bool) -> Array:
    return (fft.rfftn if one_sided else fft.fftn)(x, axes=dims, norm=_FORWARD_NORMS[norm])


@kernel("_fft_c2r")
def complex_to_real(x: Array, dims: Ints, norm: int, last_size: int) -> Array:
    sizes = [*(x.shape[dim] for dim in dims[:-1]), last_size]
    return fft.irfftn(x, sizes, dims, _INVERSE_NORMS[norm])

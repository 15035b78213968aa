# Expected failures of `openreg conformance` with OPENREG_KERNELS=python OPENREG_FALLBACK=error.
# docs/op-suite.md describes the format.
- reason: It has no Python kernel and no decomposition, and so raises.
  cases:
    - torch._scaled_mm*
    - _segment_reduce.*
    - hash_tensor *
    - histogram *
    - histogramdd *
    - linalg.ldl_*
    - linalg.matrix_sqrth *
    - linalg.polar *
    - logcumsumexp complex* values
    - nn.FractionalMaxPool?d *
    - nn.functional.fractional_max_pool?d *
    - nn.functional.interpolate.inter-area *
    - optim.Adagrad *
    - optim.SGD *

- reason: Sparse tensors have only reference kernels, so it raises.
  cases:
    - optim.SparseAdam *
    - sparse.*
    - to_sparse *

- reason: Singular vectors and eigenvectors are free in sign, and this LAPACK picks other ones.
  cases:
    - linalg.eig float?? values
    - linalg.eig float32 out
    - linalg.eigh * values
    - linalg.eigh float32 gradients
    - linalg.svd float?? values
    - linalg.svd float32 gradients
    - pca_lowrank float?? *
    - svd float?? values
    - svd float32 gradients
    - svd_lowrank float?? *

- reason: The CPU's result is the less accurate one. Its error is 1e-7, and SciPy's 1e-16.
  cause: pytorch
  cases:
    - special.bessel_j0 float64 values
    - special.bessel_y1 float64 values

- reason: At the poles the CPU gives a large number, and SciPy infinity.
  cause: pytorch
  cases:
    - "*polygamma_n_? int8 values"
    - "*polygamma_n_? int16 values"

- reason: As in conformance_failures.yaml, PyTorch picks another algorithm off the CPU.
  cause: pytorch
  cases:
    - nn.functional.linear_cross_entropy.chunked* *float16 values

- reason: addbmm_ resizes its first argument on the CPU. In-place forms refuse to here.
  cases:
    - addbmm float32 inplace

- reason: A few small elements of the gradient cancel, and keep under three of float32's digits.
  cases:
    - grid_sampler_3d float32 gradients
    - logcumsumexp float32 gradients

- reason: The CPU rounds each step of the sum to 16 bits, and the kernel only its result.
  cause: pytorch
  cases:
    - grid_sampler_2d *float16 gradients
    - nn.functional.grid_sample *float16 gradients
    - nn.functional.max_pool2d bfloat16 gradients
    - nn.functional.max_pool3d *float16 gradients
    - nn.functional.pad.replicate_negative bfloat16 gradients

- reason: Ties are broken in another order, so the gradient goes to another of the equal elements.
  cases:
    - sort *float16 gradients
    - topk bfloat16 gradients

- reason: A composite whose 16-bit steps round otherwise than the CPU's, in a few elements.
  cases:
    - masked.log_softmax *float16 gradients
    - nn.functional.normalize bfloat16 gradients

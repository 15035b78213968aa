# Expected failures of `openreg conformance` with OPENREG_KERNELS=python OPENREG_FALLBACK=error.
# docs/op-suite.md describes the format.
- reason: It has no Python kernel and no decomposition, and so raises.
  cases:
    - _segment_reduce.*
    - hash_tensor *
    - histogram *
    - histogramdd *
    - linalg.ldl_*
    - nn.FractionalMaxPool?d *
    - nn.functional.fractional_max_pool?d *
    - optim.Adagrad *
    - optim.Adam *
    - optim.AdamW *
    - optim.SGD *

- reason: Sparse tensors have only reference kernels, so it raises.
  cases:
    - optim.SparseAdam *
    - sparse.*
    - to_sparse *

- reason: Singular vectors and eigenvectors are free in sign, and this LAPACK picks other ones.
  cases:
    - linalg.eig float?? values

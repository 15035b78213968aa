# Expected failures of `openreg conformance`. docs/op-suite.md describes the format.
- reason: PyTorch accumulates this op in float32 only on the CPU and CUDA, by device name.
  cause: pytorch
  cases:
    - nn.functional.linear_cross_entropy.chunked* *float16 gradients
    - nn.functional.linear_cross_entropy.chunked* *float16 strided
    - nn.functional.linear_cross_entropy.chunked* *float16 values

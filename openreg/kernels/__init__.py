"""The device's Python kernels, one module per family. Importing a module declares its kernels."""

from openreg.kernels import activation, matmul, rnn, sync_batch_norm

__all__ = ["activation", "matmul", "rnn", "sync_batch_norm"]

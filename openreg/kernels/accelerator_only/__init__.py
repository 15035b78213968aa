"""Ops that have no CPU kernel to serve as a reference. These kernels take tensors."""

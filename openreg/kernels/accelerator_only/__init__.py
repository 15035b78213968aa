"""Ops that PyTorch has only for accelerators, so that no reference kernel exists. Written on tensors."""

"""Runs PyTorch's op, module and optimizer databases against any PrivateUse1 backend."""

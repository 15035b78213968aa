"""The kernels for the YAML's `python` list. Each gets device tensors, and queues OpenCL C."""

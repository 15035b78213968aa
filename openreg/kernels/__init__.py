"""The device's Python kernels, one module per family. They load when the first one is needed."""

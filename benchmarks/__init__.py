"""Times the device beside eager CPU. Run `python -m benchmarks --help`."""

"""From a backend's YAML to its C++ registrations. Needs torchgen, and nothing that is built."""

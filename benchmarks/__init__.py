"""Times gradops against its peers and the memory floor: see ``python -m benchmarks --help``."""

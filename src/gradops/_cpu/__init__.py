"""The CPU back end: the primitives on NumPy arrays."""

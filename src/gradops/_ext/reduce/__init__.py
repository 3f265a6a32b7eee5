"""Sums and means over axes."""

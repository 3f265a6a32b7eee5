"""Compiled kernels, by family. Most are built once per SIMD level, as ``<module>_<level>``."""

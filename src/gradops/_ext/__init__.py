"""Compiled kernels. Each family is built once per SIMD level, as ``<family>_<level>``."""

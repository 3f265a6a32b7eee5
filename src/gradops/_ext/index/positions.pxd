"""A checked index: a private, non-negative copy, 4 bytes wide unless the sizes need 8."""

from libc.stdint cimport uint32_t, uint64_t

ctypedef fused position:
    uint32_t
    uint64_t

"""The calls of the CUDA driver that every small call makes."""

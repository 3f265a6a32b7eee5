"""What all kernels share: arrays, grids, threads and memory."""

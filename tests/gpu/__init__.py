"""Tests of what is particular to OpenCL devices."""

"""Tests of threads, processes, devices, memory and configuration."""

"""Suites that need much time, memory or other software. Each has a target in the Makefile."""

"""Tests of what is particular to one family of operations."""

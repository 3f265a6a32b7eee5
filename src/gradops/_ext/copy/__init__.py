"""Copies, transpositions and stacks."""

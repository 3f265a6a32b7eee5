"""Tests of what every operation promises."""

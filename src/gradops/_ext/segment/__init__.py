"""The means and extremes of scatters, and their gradients."""

"""What every operation shares: dtypes, checks, layout, devices and the back-end interface."""

"""Products, log-sum-exps and linear recurrences: scans with an operator."""

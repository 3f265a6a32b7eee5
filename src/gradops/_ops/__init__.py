"""The public operations, each beside its gradient."""

"""The one way through a call: find its plan, and run it."""

"""The primitives on any GPU: the launches of each, planned over the verbs of runtime.py."""

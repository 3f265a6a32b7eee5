"""Vector types and leaf loops, each with a portable version."""

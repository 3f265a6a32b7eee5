"""Selection by a mask, and its inverse."""

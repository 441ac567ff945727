"""Which box is the target, and how to follow it."""

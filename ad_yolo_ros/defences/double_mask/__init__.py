"""A certified patch defence for a tracked target. docs/double-mask.md has the method and the proof."""

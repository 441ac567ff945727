"""Plain values that pass between stages, and the settings."""

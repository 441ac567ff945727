"""Every setting, declared once, in groups."""

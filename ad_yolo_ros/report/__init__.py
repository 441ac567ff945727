"""The run folder, and results as objects, pages and text."""

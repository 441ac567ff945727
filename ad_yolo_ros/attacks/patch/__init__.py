"""Patches: their files, and their optimisation."""

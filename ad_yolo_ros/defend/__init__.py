"""Filters in front of a detector."""

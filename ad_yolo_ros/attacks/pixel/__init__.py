"""Attacks on the detector's own loss."""

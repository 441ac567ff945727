"""Builds the stages from settings and drives them."""

"""Builds the stages, and drives them live or in lockstep."""

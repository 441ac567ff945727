"""Frames in, boxes out, on any runtime."""

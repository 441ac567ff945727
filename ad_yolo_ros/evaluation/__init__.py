"""Replays, campaigns and labelled sets."""

"""Bags, videos, image folders and labelled sets."""

"""The ad-yolo command."""

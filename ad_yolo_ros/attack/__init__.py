"""Put a patch on a frame, in real time."""

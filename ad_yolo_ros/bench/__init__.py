"""`ad-yolo bench`: how fast the nodes, the loop, a swap and replay are on this machine."""

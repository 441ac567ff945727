"""The AirSim RPC client, and the experiment that runs through it."""

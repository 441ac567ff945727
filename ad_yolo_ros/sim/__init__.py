"""The built-in simulator: a rendered town behind AirSim's RPC."""

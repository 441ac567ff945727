"""One module for each runtime, each with a `Session`."""

"""The generator, the layout of its streams, and distributions."""

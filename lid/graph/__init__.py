"""A model as a graph of steps, and the way from audio to frames."""

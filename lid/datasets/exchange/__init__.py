"""Features, vectors and tokens from and for other tools."""

"""Front ends, composed from shared steps."""

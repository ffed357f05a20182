"""Calibration, fusion and metrics."""

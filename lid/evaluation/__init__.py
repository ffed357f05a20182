"""Figures, fusions, audits, plots and submissions."""

"""Classifiers of frames."""

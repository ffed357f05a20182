"""Gaussian mixtures, EM, Baum-Welch statistics and supervectors."""

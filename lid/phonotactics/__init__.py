"""Phones, learned units and their n-grams."""

"""Regression by formula: a thin layer that builds a likelihood and its starts."""

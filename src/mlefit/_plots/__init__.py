"""Plots: one file for each, and those that they share."""

"""Errors, intervals and tests for a fitted likelihood."""

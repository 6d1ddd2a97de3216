"""Climb to a maximum, and decide whether it is one."""

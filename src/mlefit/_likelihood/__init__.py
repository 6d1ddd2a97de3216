"""The user's function: traced, analysed, compiled and summed over the data."""

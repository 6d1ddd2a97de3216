"""The data as users hold it, and sums over its rows."""

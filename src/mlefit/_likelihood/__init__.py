"""A function joined with its data: checked, and summed over the rows."""

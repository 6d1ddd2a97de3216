"""Each peer at its best fair set-up, in a module that imports it."""

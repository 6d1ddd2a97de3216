"""Tools that build on fits: simulation studies and random effects."""

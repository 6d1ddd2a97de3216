"""Ready-made models: they only build a likelihood and its starts for the one engine."""

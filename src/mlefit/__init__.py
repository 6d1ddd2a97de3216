"""Maximum-likelihood estimation on JAX."""

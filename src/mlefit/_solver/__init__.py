"""Optimisers as pure optax steps, which never call the likelihood themselves."""

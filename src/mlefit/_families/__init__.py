"""Families of distributions: building blocks for likelihoods, and models in their own right."""

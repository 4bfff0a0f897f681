"""Likelihoods: how the targets depend on the process. `likelihood.py` says what each one does."""

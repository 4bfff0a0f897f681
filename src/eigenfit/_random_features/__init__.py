"""Random features: their maps, their effective ridge, their theory and their plan."""

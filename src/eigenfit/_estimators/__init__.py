"""The public estimators: validate, call the maths, and store the result."""

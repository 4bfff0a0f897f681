"""Tables in; predictions and model files out."""

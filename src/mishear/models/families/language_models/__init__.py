"""Audio encoders in front of a causal language model. `model.py` adapts them all."""

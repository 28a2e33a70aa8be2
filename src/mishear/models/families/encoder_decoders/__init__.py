"""Encoders with a decoder that attends to them. `model.py` adapts them all."""

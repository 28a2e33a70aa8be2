"""Decoders: their settings, their cost, and what a search sees of them."""

"""One adapter for each family of recognisers."""

"""The one loop of all methods, and what it keeps for each search."""

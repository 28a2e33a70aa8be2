"""From a name, a folder or an object in memory to a model."""

"""Audio files, lists of clips and data sets."""

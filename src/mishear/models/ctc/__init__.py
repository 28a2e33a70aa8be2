"""Models that are read by connectionist temporal classification."""

"""Models that are read frame by frame, with a blank."""

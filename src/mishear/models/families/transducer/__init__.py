"""Models that are read by a transducer: RNN-T, and TDT, whose moves may skip frames."""

"""SpeechBrain's recognisers."""

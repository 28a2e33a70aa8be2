"""What is kept on disk: its identity, safe writing, and the code that it may name."""

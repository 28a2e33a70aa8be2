"""The judge, the witness, what counts as a success, and the stored result."""

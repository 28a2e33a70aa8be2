"""The audit: a standard suite of attacks on one model, with and without its defences."""

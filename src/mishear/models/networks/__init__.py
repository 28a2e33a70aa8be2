"""What the adapters of transformers' networks share."""

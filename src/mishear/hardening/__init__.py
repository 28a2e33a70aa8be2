"""Adversarial fine-tuning. `mishear.harden` and `mishear.perturb` are its public names."""

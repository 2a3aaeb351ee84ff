"""Training and evaluation. See docs/training.md."""

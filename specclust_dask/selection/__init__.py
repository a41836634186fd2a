"""The choice of k, and how far to trust the labels."""

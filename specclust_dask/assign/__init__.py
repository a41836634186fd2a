"""Labels from an embedding and its graph."""

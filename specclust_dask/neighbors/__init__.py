"""A locality order of the rows, and their nearest neighbours."""

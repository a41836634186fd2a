"""The smallest eigenpairs of a Laplacian."""

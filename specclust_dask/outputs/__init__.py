"""The result store, saved models, plots and the report."""

"""The row-block layout, the all-to-all exchange and ordered reductions."""

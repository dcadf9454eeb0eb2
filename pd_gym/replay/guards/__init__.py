"""Guards: traces outside the lineage that pass on the masked app, and must pass on a repair."""

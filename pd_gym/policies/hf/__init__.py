"""`hf:MODEL`: a transformers model, sampled in the driver. It needs the `trl` extra."""

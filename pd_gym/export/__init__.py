"""Write a run as a dataset."""

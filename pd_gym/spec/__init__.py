"""Models of everything that is stored, and the catalog that finds them."""

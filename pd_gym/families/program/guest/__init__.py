"""Code that `executor` loads into a sandbox. It may import only the standard library."""

"""Code that `bootstrap` sends into a sandbox. It imports only the standard library."""

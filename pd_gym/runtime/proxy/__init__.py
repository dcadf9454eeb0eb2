"""Forward and filter HTTP between a browser context and a sandbox."""

"""Tool definitions, and the shell and file tools that every family has."""

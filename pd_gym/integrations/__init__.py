"""Adapters from the public API to MCP, OpenEnv, Harbor and TRL."""

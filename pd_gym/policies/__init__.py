"""The policy interface, the chat loop and the bundled policies."""

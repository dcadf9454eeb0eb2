"""The life cycle of an episode, its workspace and its tools, shared by every interface."""

"""The policy `openai:MODEL`, for OpenAI-compatible servers."""

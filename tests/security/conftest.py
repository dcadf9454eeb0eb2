from .memo import memo, start_agent

__all__ = ["memo", "start_agent"]

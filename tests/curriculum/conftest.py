from tests.rollout.lamps import lamps

__all__ = ["lamps"]

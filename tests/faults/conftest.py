from tests.security.memo import memo, start

__all__ = ["memo", "start"]

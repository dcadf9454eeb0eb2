from tests.policies.model_server import model
from tests.report.conftest import command

__all__ = ["command", "model"]

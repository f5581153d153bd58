from tests.engine.conftest import harness, later

__all__ = ["harness", "later"]

"""What a test does when this machine lacks something that it needs."""

import os
from typing import NoReturn

import pytest


def missing(what: str, remedy: str) -> NoReturn:
    """Skip the test and say how to get `what`. In CI fail instead: a skip would go unseen."""
    message = f"needs {what}: {remedy}"
    if os.environ.get("CI"):
        pytest.fail(message, pytrace=False)
    pytest.skip(message)

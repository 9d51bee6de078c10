"""Compare with a file that has been read and approved. UPDATE_GOLDEN=1 rewrites the file."""

import os


def assert_as_approved(text, path):
    if os.environ.get("UPDATE_GOLDEN"):
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")

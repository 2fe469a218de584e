import os
import shutil
from pathlib import Path

import pytest

# Searched after PATH: conda's Valkey ships a `redis-server` alias, which must not shadow the real one.
VALKEY_BIN = Path(__file__).resolve().parents[3] / ".tools/valkey/bin"


def find(program):
    """The path of a program, or None."""
    return shutil.which(program) or shutil.which(program, path=VALKEY_BIN)


def require(program):
    """The path of a program. Without it the test is skipped, or fails in CI, where nothing may go untested."""
    if path := find(program):
        return path
    if os.environ.get("CI"):
        pytest.fail(f"{program} is not installed, and CI must test against it", pytrace=False)
    pytest.skip(f"NOT TESTED against a real server: {program} is not installed")

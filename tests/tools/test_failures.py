import pytest

from turnfleet_tools.context import ToolError
from turnfleet_tools.failures import MAX_FAILURE_BYTES, describe_failure


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ToolError("No such order."), "No such order."),
        (ToolError(" "), "ToolError"),
        (KeyError("id"), "KeyError: 'id'"),
        (TimeoutError(), "TimeoutError"),
        (SystemExit(2), "SystemExit: 2"),
        (Unprintable(), "Unprintable"),
        (ValueError("a\0\udc80"), "ValueError: a␀\\udc80"),
        (ExceptionGroup("tasks", [ExceptionGroup("more", [OSError("down")])]), "OSError: down"),
    ],
)
def test_a_failure_is_worded_for_the_model(error, expected):
    assert describe_failure(error) == expected


@pytest.mark.parametrize(
    ("url", "masked"),
    [
        ("redis://:s3cret@db:6379/0", "redis://:***@db:6379/0"),
        ("postgres://me:p@ss/w:rd@db/shop", "postgres://me:***@db/shop"),
        ("smtp://me@shop.test:1234@mail", "smtp://me@shop.test:***@mail"),
        ("redis://db?password=s3cret&db=1", "redis://db?password=***&db=1"),
        ("http://shop:8080/users/a@b.test", "http://shop:8080/users/a@b.test"),
    ],
)
def test_passwords_in_urls_are_masked(url, masked):
    assert describe_failure(OSError(f"{url} is down")) == f"OSError: {masked} is down"


def test_a_long_message_is_cut_between_characters():
    described = describe_failure(ValueError("🙂" * 100_000))
    assert len(described.encode()) <= MAX_FAILURE_BYTES
    assert described.endswith("🙂 [cut]")


def test_the_cut_does_not_uncover_a_password():
    message = "x" * (MAX_FAILURE_BYTES - 30) + " redis://:" + "s3cret" * 10 + "@db"
    assert "s3cret" not in describe_failure(ToolError(message))

from tests.deploy.capacity import worked_out
from tests.deploy.manual import section


def test_the_capacity_table_follows_from_its_inputs():
    text = section("Capacity")
    assert worked_out(text) == text, "run python -m tests.deploy.capacity"


def test_a_changed_input_reaches_the_rows_that_build_on_it():
    text = "| `pause` | 50 |\n| n | Arithmetic | 100 | 1,000 |\n| `calls` | `n / pause` | 0 |\n| Pods | `calls * 60` |"
    assert worked_out(text).endswith("| `calls` | `n / pause` | 2 | 20 |\n| Pods | `calls * 60` | 120 | 1,200 |")

import codecs
import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from turnfleet_tools.workspace.excerpt import MAX_RESULT_BYTES, excerpt
from turnfleet_tools.workspace.text import Text


@given(st.sampled_from([b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF32_BE]), st.binary())
def test_whatever_is_taken_for_text_is_stored_byte_for_byte(mark, data):
    text = Text.decode(mark + data)
    assert text is None or text.encode() == mark + data


@given(st.lists(st.sampled_from(["a", "b", "\n", "\r\n"])).map("".join), st.text("ab\n", min_size=1), st.text("c\n"))
def test_a_replacement_does_to_the_file_what_it_does_to_the_text_shown(raw, old, new):
    assert Text(raw).replaced(old, new).plain == Text(raw).plain.replace(old, new)


@given(st.text("ab\r\n"), st.text("a\r", min_size=1))
def test_a_replacement_leaves_every_line_ending_alone(raw, old):
    assert Text(raw).replaced(old, old).raw == raw


def test_mixed_line_endings_stay_where_they_are():
    assert Text("a\nb\r\nc\r\nd\ne\r\n").replaced("b\nc", "x\ny\nz").raw == "a\nx\r\ny\r\nz\r\nd\ne\r\n"


def test_an_excerpt_says_where_to_go_on():
    assert excerpt("a\nb\nc", 2, 1) == "2\tb\n[Lines 2 to 2 of 3. Go on with offset=3.]"
    assert excerpt("a\nb\n", 2, 10**30) == "2\tb"
    assert excerpt("a\n", 5, 1) == "[The file ends at line 1.]"
    assert excerpt("", 1, 1) == "[The file is empty.]"
    assert excerpt("x" * 4010, 1, 1).endswith("x [10 more characters]")
    assert len(excerpt(("語" * 99 + "\n") * 2000, 1, 2000).encode()) < MAX_RESULT_BYTES + 100


def test_an_edit_needs_no_memory_for_each_line():
    text = Text("a\n" + "b\r\n" * 100_000)
    tracemalloc.start()
    try:
        changed = text.replaced("a", "c")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert changed.raw == "c" + text.raw[1:]
    assert peak < 5 * len(text.raw)

import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnfleet_broker.errors import ConfigError
from turnfleet_worker.prompt.documents import MAX_DOCUMENT_CHARACTERS, read_document

CLEAN = "---\ndescription: Refunds, für alle\nallowed-tools: [find, refund]\n---\n# Steps\n\n---\nAsk first.\n"
VARIATIONS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "spaces after the fences": CLEAN.replace("---\n", "--- \t\n", 2),
    "blank lines first": "\n  \n" + CLEAN,
    "quoted": CLEAN.replace("Refunds, für alle", '"Refunds, für alle"'),
    "folded": CLEAN.replace("Refunds, für alle", ">\n  Refunds,\n  für alle"),
    "tab after the colon": CLEAN.replace("description: ", "description:\t"),
    "no-break spaces": CLEAN.replace(": ", ":\N{NO-BREAK SPACE}"),
    "block list": CLEAN.replace(" [find, refund]", "\n  - find\n  - refund"),
    "commas": CLEAN.replace("[find, refund]", "find, refund,"),
    "spaces": CLEAN.replace("[find, refund]", "find refund"),
    "underscore and capital": CLEAN.replace("allowed-tools", "Allowed_tools"),
    "unknown keys": CLEAN.replace("allowed", "# Note\nmetadata:\n  a: {b: 1}\nsince: 2024-13-45\nallowed"),
}


@pytest.mark.parametrize("variation", VARIATIONS)
def test_ordinary_variations_load_like_the_clean_file(write, variation):
    document = read_document(write("a.md", VARIATIONS[variation]))
    assert document.text("description") == "Refunds, für alle"
    assert document.names("allowed-tools") == ["find", "refund"]
    assert document.body == "# Steps\n\n---\nAsk first."


@pytest.mark.parametrize(
    "value", ['Use when: asked for "it" 🙂', "Ends with:", "`pdf` files", "*Bold* move", "[id] [reason]", "no", "1.10"]
)
def test_values_stay_as_written(write, value):
    document = read_document(write("a.md", f"---\ndescription: {value}\ntools: [a, b]\n---\n"))
    assert document.fields == {"description": value, "tools": ["a", "b"]}


def test_an_unquoted_colon_in_a_value_of_several_lines(write):
    document = read_document(write("a.md", "---\ndescription: Refunds.\n  Use when: asked\nname: a\n---\n"))
    assert document.fields == {"description": "Refunds. Use when: asked", "name": "a"}


@pytest.mark.parametrize("text", ["Hello", "---\n---\nHello", "---\nmodel:\neffort: null\n---\nHello"])
def test_front_matter_is_optional(write, text):
    document = read_document(write("a.md", text))
    assert (document.fields, document.body) == ({}, "Hello")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("---\nname: a\nBody", "no closing '---'"),
        ("\n---\nname: a: b\ntools: [a, b\n---\n", "line 4: the front matter is not valid YAML"),
        ('---\nname: "a\n---\n', "line 2: the front matter is not valid YAML"),
        ("---\ndescription: a\n  allowed-tools: b\n---\n", "line 3: the front matter is not valid YAML"),
        ("---\nname: a\nName: b\n---\n", "line 3: name is given twice"),
        ("---\n- a\n---\n", "lines of 'key: value'"),
        ("---\nname: '\x07'\n---\n", "not valid YAML"),
        ("---\nname: " + "[" * 600 + "\n---\n", "not valid YAML"),
        ("café".encode("cp1252"), "save it as UTF-8"),
        ("hello".encode("utf-16"), "save it as UTF-8"),
        ("hello".encode("utf-16-le"), "save it as UTF-8"),
        ("x" * (MAX_DOCUMENT_CHARACTERS + 1), "over 200,000 characters"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_broken_file_gives_its_cause_on_one_line(write, content, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        read_document(write("a.md", content))
    assert "\n" not in str(raised.value)


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.md")
    with pytest.raises(ConfigError, match="not a regular file"):
        read_document(tmp_path / "a.md")


@given(st.lists(st.sampled_from([*"\n\t :-[]{}\"'&*!|>#%?,\\", "a", "a: ", "\nb: ", "\\U99999999"])).map("".join))
def test_any_front_matter_loads_or_is_a_config_error(tmp_path_factory, front_matter):
    file = tmp_path_factory.getbasetemp() / "any.md"
    file.write_text(f"---\n{front_matter}\n---\nBody")
    try:
        assert read_document(file).body.endswith("Body")
    except ConfigError as error:
        assert "\n" not in str(error)


def test_importing_the_loaders_brings_in_neither_yaml_nor_the_loop():
    code = "import sys, turnfleet_worker.prompt.plugins, turnfleet_worker.prompt.memory; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"yaml", "turnfleet_worker.agent", "turnfleet_worker.loop"} & set(loaded)

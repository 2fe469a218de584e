import pytest

from turnfleet_broker.errors import ConfigError
from turnfleet_worker.prompt.commands import Command, Expand, Say, command, load_commands, parse_invocation

REVIEW = """---
description: Review an order
argument-hint: [order] [reason]
allowed-tools: find, Bash(git add:*)
model: claude-haiku-5-5
effort: Low
then: /close $1
---
Review $1.
"""


def test_a_markdown_command(write):
    (review,) = load_commands(write("review.md", REVIEW))
    assert (review.name, review.description, review.argument_hint) == ("review", "Review an order", "[order] [reason]")
    assert review.run(None, "A17") == Expand(
        "Review A17.", tools=["find", "Bash(git add:*)"], model="claude-haiku-5-5", effort="low", then="/close A17"
    )


def test_a_folder_of_commands_with_defaults(write, tmp_path):
    write("b.md", "# Greet them\nWarmly.")
    write("a.MD", "---\nargument-hint: [who]\nallowed-tools: []\nmodel: inherit\n---\nHi")
    for other in ("README.md", ".draft.md", "notes.txt"):
        write(other, "")
    a, b = load_commands(tmp_path)
    assert (a.argument_hint, a.run(None, "")) == ("[who]", Expand("Hi", tools=()))
    assert (b.description, b.run(None, "").tools) == ("Greet them", None)


@pytest.mark.parametrize(
    ("body", "arguments", "prompt"),
    [
        ("<$ARGUMENTS> <$2>", r"$2 $ARGUMENTS \1", r"<$2 $ARGUMENTS \1> <$ARGUMENTS>"),
        ("$1|$2|$3|$4", r""""two words" don't C:\temp""", r"two words|don't|C:\temp|"),
        ("$1|$2", '"open quote', '"open|quote'),
        (r"Up to $100, $5.99 or \$5.", "A17", "Up to $100, $5.99 or $5.\n\nA17"),
        ("Greet.", "", "Greet."),
        ("$ARGUMENTS", "a\0b", "a␀b"),
    ],
)
def test_arguments_are_substituted_and_stay_text(write, body, arguments, prompt):
    assert load_commands(write("a.md", body))[0].run(None, arguments) == Expand(prompt)


def test_a_prompt_that_comes_out_blank_asks_for_arguments(write):
    assert load_commands(write("a.md", "$ARGUMENTS"))[0].run(None, "") == Say("This command needs arguments.")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.md", "---\ndescription: d\n---\n", "no prompt"),
        ("a.md", "---\neffort: huge\n---\nHi", "effort must be one of"),
        ("a.md", "---\nallowed-tools: {a: b}\n---\nHi", "allowed-tools must be a list"),
        ("a.md", "---\nthen: /$1\n---\nHi", "may not begin with a placeholder"),
        ("my command.md", "Hi", "name must be"),
        ("a.txt", "Hi", "expected a .md file"),
    ],
)
def test_a_broken_command_is_named_with_the_cause(write, name, content, cause):
    file = write(name, content)
    with pytest.raises(ConfigError, match=f"^{file}: .*{cause}"):
        load_commands(file)


async def test_the_decorator():
    @command
    def ping(ctx, arguments):
        """Answer
        at once.

        Not this."""
        return "pong"

    @command(name="ask", description="Ask", argument_hint="<question>")
    async def other(ctx, arguments):
        return Expand(arguments)

    assert (ping.name, ping.description, ping.run(None, "")) == ("ping", "Answer at once.", "pong")
    assert (other.name, other.description, await other.run(None, "Why?")) == ("ask", "Ask", Expand("Why?"))
    assert load_commands(ping, other) == (other, ping)
    with pytest.raises(ConfigError, match="two commands are named 'ping'"):
        load_commands(ping, ping)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Say(" "), "text must be"),
        (lambda: Say("a", then=""), "then must be"),
        (lambda: Expand(None), "prompt must be"),
        (lambda: Expand("a", tools="find"), "tools must be"),
        (lambda: Expand("a", model=5), "model must be"),
        (lambda: Command("/a", "", print), "name must be"),
        (lambda: Command("a", "", lambda ctx: ""), r"function of \(ctx, arguments\)"),
        (lambda: command("a"), "by keyword"),
        (lambda: load_commands(print), "decorated with @command"),
    ],
)
def test_mistakes_in_code_are_caught_when_made(make, cause):
    with pytest.raises(ConfigError, match=cause):
        make()


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("/help", ("help", "")),
        (" /fix-it  A17\nnow \n", ("fix-it", "A17\nnow")),
        ("/prüfen\nA17", ("prüfen", "A17")),
        *[(text, None) for text in ("/usr/bin", "/ x", "/", "//a", "a /b", "", "/what?", "/" + "a" * 65)],
    ],
)
def test_parse_invocation(text, parsed):
    assert parse_invocation(text) == parsed

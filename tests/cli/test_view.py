import unicodedata

from turnfleet.cli.terminal import printable
from turnfleet.cli.view import TurnView
from turnfleet_broker import events
from turnfleet_broker.results import CallSummary, Result

IDS = ("id", "turn")
STORED = events.MessageEvent(*IDS, events.Message("turn", "assistant", []))
RETRIED = [events.TextEvent(*IDS, "It is"), events.DiscardEvent(*IDS), events.TextEvent(*IDS, "Noon."), STORED]


def shown(capsys, happenings, **options):
    view = TurnView(**options)
    for event in happenings:
        view.show(event)
    return capsys.readouterr().out.splitlines()


def test_text_that_was_shown_is_taken_back_in_words(capsys):
    assert shown(capsys, RETRIED) == ["It is", "  · the unfinished reply above was taken back", "Noon."]


def test_a_pipe_never_sees_text_that_is_taken_back(capsys):
    assert shown(capsys, RETRIED, live=False) == ["Noon."]


def test_a_call_that_starts_mid_stream_does_not_cut_the_sentence(capsys):
    started = events.ToolStartedEvent(*IDS, "call", "find", "use", {"id": "A17"})
    happenings = [events.TextEvent(*IDS, "Let me"), started, events.TextEvent(*IDS, " look."), STORED]
    assert shown(capsys, happenings) == ["Let me look.", '  → find(id="A17")']


def test_progress_images_status_and_unknown_outcomes_get_a_line_each(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    result = Result("cancelled", "enough", unknown_calls=(CallSummary("call", "pay", {}, "key"),))
    happenings = [
        events.ToolProgressEvent(*IDS, "call", "draw", "two\nlines" + "!" * 1000),
        events.ToolResultEvent(*IDS, "call", "draw", "use", "ok", [{"type": "text", "text": "A"}, {"type": "image"}]),
        events.StatusEvent(*IDS, "retrying", "trying again"),
        events.ResultEvent(*IDS, result),
    ]
    assert shown(capsys, happenings) == [
        "  · draw: two lines".ljust(48, "!") + "…",
        "  ✓ draw: A [image]",
        "  · trying again",
        "  ! pay had started, and may still happen",
        "  ! cancelled: enough",
    ]


def test_only_newline_and_tab_are_left_of_the_control_characters():
    left = printable("".join(map(chr, range(0x3000))))
    assert [each for each in left if unicodedata.category(each) == "Cc"] == ["\t", "\n"]


def test_compactions_and_a_low_window_are_shown_but_not_the_routine_fill(capsys):
    happenings = [
        events.StatusEvent(*IDS, "context", "70% of the context window is left.", 0.7),
        events.StatusEvent(*IDS, "context_low", "20% of the context window is left.", 0.2),
        events.CompactedEvent(*IDS, "collapse", "threshold", 167_400, 45_800),
    ]
    assert shown(capsys, happenings) == [
        "  · 20% of the context window is left.",
        "  · compacted from 167,400 to 45,800 tokens (collapse)",
    ]

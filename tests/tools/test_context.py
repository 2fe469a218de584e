from turnfleet_tools.context import ToolContext


def test_a_test_can_make_one_without_arguments():
    ctx = ToolContext()
    assert (ctx.context, ctx.tenant, ctx.cancelled) == ({}, "default", False)
    assert ctx.idempotency_key != ToolContext().idempotency_key


def test_progress_is_kept_when_nobody_listens():
    ctx = ToolContext()
    ctx.progress("half")
    assert ctx.reported == ["half"]


def test_progress_goes_only_to_the_listener():
    heard = []
    ctx = ToolContext(on_progress=heard.append)
    ctx.progress("half")
    assert (heard, ctx.reported) == (["half"], [])


def test_the_repr_hides_the_context():
    shown = repr(ToolContext({"token": "s3cret"}, conversation="c1"))
    assert "c1" in shown
    assert "s3cret" not in shown

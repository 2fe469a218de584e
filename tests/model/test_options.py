import pytest

from tests.model.support import HAIKU, OPUS, WEB_SEARCH, agent, app, goes_on, look, looking, quick, replace_coordinator
from tests.support.fleet import MODEL, ask
from turnfleet import App, ConfigError, InvalidRequest, Limits, ModelOptions, NotFound, TenantLimits
from turnfleet.testing import Call, Reply, Thinking

CHOOSY = quick(allowed_models=[OPUS, HAIKU], effort="low")


async def test_each_option_reaches_the_api_with_the_betas_that_it_needs(fleet):
    as_given = {
        "thinking": {"type": "adaptive", "display": "summarized"},
        "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
        "metadata": {"user_id": "u9"},
        "context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]},
    }
    extra = {"novelty": 0, "output_config": {"novelty": 1}}
    options = quick(
        **as_given, effort="max", fast=True, advisor=OPUS, server_tools=[WEB_SEARCH], betas=["b"], extra=extra
    )
    running = await fleet(app(look, model=OPUS, options=options), ["Hi."])

    await ask(running)

    (request,) = running.api.requests
    expected = as_given | {"speed": "fast", "novelty": 0, "output_config": {"effort": "max", "novelty": 1}}
    assert {name: request.body[name] for name in expected} == expected
    assert {"advisor", "look", "web_search"} <= set(request.tools)
    assert request.headers["anthropic-beta"] == "b,advisor-tool-2026-03-01,context-management-2025-06-27"


async def test_by_default_a_request_has_no_option(fleet):
    running = await fleet(app(), ["Hi."])

    await ask(running)

    (request,) = running.api.requests
    assert request.body.keys() == {"model", "max_tokens", "stream", "system", "messages"}
    assert "anthropic-beta" not in request.headers


async def test_a_forced_call_is_forced_only_in_the_first_step_of_each_turn(fleet):
    options = quick(tool_choice={"type": "tool", "name": "look"})
    running = await fleet(app(look, model=HAIKU, options=options), [looking(), "Done."])

    await ask(running)
    await goes_on(running)

    assert [request.body["tool_choice"]["type"] for request in running.api.requests] == ["tool", "auto", "tool"]


async def test_a_turn_may_leave_out_the_tool_that_the_agent_forces(fleet, bench):
    options = quick(tool_choice={"type": "tool", "name": "look"})
    running = await fleet(app(look, bench.tool("write"), model=HAIKU, options=options), ["Done."])

    assert (await ask(running, tools=["write"])).status == "completed"


async def test_a_model_and_an_effort_hold_for_one_turn(fleet):
    running = await fleet(app(look, options=CHOOSY), [looking(Thinking("Hm.")), Reply(Thinking("So."), "Done.")])

    await ask(running, model=OPUS, effort="high")
    await goes_on(running)

    chosen = [(request.model, request.body["output_config"]["effort"]) for request in running.api.requests]
    assert chosen == [(OPUS, "high"), (OPUS, "high"), (MODEL, "low")]


@pytest.mark.parametrize("names", [["look"], []])
async def test_a_turn_with_fewer_tools_cannot_call_the_others(fleet, bench, names):
    thoughtful = Reply(Thinking("Hm."), "Done.")
    script = [looking(Thinking("Hm.")), thoughtful, Reply(Call("write", {"label": "w"})), thoughtful]
    running = await fleet(app(look, bench.tool("write")), script)
    await ask(running)

    await ask(running, tools=names)

    narrowed = running.api.requests[-1]
    assert {"look", "write"} & set(narrowed.tools) == set(names)
    assert narrowed.results[0].text.startswith("Did not run") and bench.trace == []
    assert "write" in (await goes_on(running)).tools


@pytest.mark.parametrize("wish", [{"model": OPUS}, {"effort": "max"}, {"tools": ["look"]}])
async def test_what_only_another_agent_allows_is_refused_when_it_is_sent(fleet, wish):
    generous = agent(look, name="b", model=OPUS, options=quick(effort="max"))
    running = await fleet(App([agent(), generous]), ["Hi."])

    with pytest.raises(InvalidRequest, match="is not allowed"):
        await ask(running, **wish)
    assert (await ask(running, agent="b", **wish)).status == "completed"


async def test_set_model_holds_for_the_conversation_until_it_is_undone_and_a_turn_may_override_it(fleet):
    running = await fleet(app(options=CHOOSY), lambda _: "Hi.")
    await ask(running)

    await running.client.set_model("c", OPUS)
    await ask(running)
    await ask(running, model=HAIKU)
    await replace_coordinator(running)
    await ask(running)
    await running.client.set_model("c", None)
    await ask(running)

    assert [request.model for request in running.api.requests] == [MODEL, OPUS, HAIKU, OPUS, MODEL]


async def test_set_model_needs_a_conversation_and_an_allowed_model(fleet):
    running = await fleet(app(), ["Hi."])
    await ask(running)

    with pytest.raises(NotFound):
        await running.client.set_model("nowhere", MODEL)
    with pytest.raises(InvalidRequest, match="is not allowed"):
        await running.client.set_model("c", OPUS)


async def test_the_coordinator_has_the_last_word_on_what_is_allowed(fleet):
    running = await fleet(app(options=CHOOSY), ["Hi."])
    await ask(running)
    await running.client.set_model("c", OPUS)
    await replace_coordinator(running, app())

    result = await ask(running)

    assert (result.status, result.reason) == ("failed", f"agent 'a' does not allow the model '{OPUS}'")
    await running.client.set_model("c", None)
    await goes_on(running)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (ModelOptions, "effort", "heroic"),
        (ModelOptions, "cache_ttl", "1d"),
        (ModelOptions, "betas", "one"),
        (ModelOptions, "betas", ["a\r\nb"]),
        (ModelOptions, "extra", {"messages": []}),
        (ModelOptions, "metadata", {"when": object()}),
        (ModelOptions, "server_tools", [{"name": "web_search"}]),
        (ModelOptions, "max_retries", -1),
        (Limits, "deadline", 0),
        (Limits, "task_budget", 100),
        (TenantLimits, "running_turns", 1.5),
    ],
)
def test_a_bad_option_is_refused_by_name(kind, name, value):
    with pytest.raises(ConfigError, match=name):
        kind(**{name: value})

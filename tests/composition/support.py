"""What the tests of composed agents share."""

import json
from tempfile import TemporaryDirectory

from redis import Redis

from tests.crashes.stage import Stage
from tests.support.fleet import MODEL, until, without_breakpoints
from turnfleet import Agent
from turnfleet.testing import Call, Pause, Reply

HAIKU = "claude-haiku-5-5"


def agent(name, *tools, **options):
    return Agent(name, model=MODEL, tools=tools, **options)


def delegate(*prompts, to="helper", **options):
    return Reply(*(Call("delegate", {"agent": to, "prompt": prompt}) for prompt in prompts), **options)


def plays(**parts):
    """A script with the replies to each opening prompt, step by step. After them, the model repeats its results."""

    def script(request):
        if request.purpose == "summary":
            return "A summary."
        replies = parts.get(request.first_prompt, [])
        step = sum(message["role"] == "assistant" for message in request.messages)
        if step < len(replies):
            return replies[step]
        return " | ".join(result.text for result in request.results) or f"{request.first_prompt} done"

    return script


def hanging():
    return Reply(Pause(600))


def seen(request):
    """All that the model is shown of the conversation, as one text."""
    return json.dumps(request.messages)


def system_of(request):
    return "".join(block["text"] for block in request.body.get("system", ()))


def prefix_of(request):
    return without_breakpoints([request.body.get("system"), request.body.get("tools"), *request.messages])


def extends(request, earlier):
    return prefix_of(request)[: len(prefix_of(earlier))] == prefix_of(earlier)


def asked(running, prompt):
    return [request for request in running.api.requests if request.first_prompt == prompt]


async def kill(running, role):
    """And have its leases run out now: short ones would cost time, and run out by themselves on a busy machine."""
    await running.kill(role)
    with Redis.from_url(running.settings.redis_url) as redis, TemporaryDirectory() as folder:
        await Stage(running, None, redis, folder).expire(role, *role.streams)


async def take_over(running, app=None):
    """Kill the coordinator, and start another that knows only what Redis holds."""
    await kill(running, running.coordinators[-1])
    await running.add_coordinator(app)


class Crash:
    """Wraps a script. The requests that `when` holds for hang, until `happen` has replaced their coordinator."""

    def __init__(self, script, when=lambda request: True):
        self._script, self._when = script, when
        self._over = False
        self.lost = []

    def __call__(self, request):
        if self._over or not self._when(request):
            return self._script(request)
        self.lost.append(request)
        return hanging()

    async def happen(self, running, streams=1):
        await until(lambda: len(self.lost) >= streams)
        await kill(running, running.coordinators[-1])
        self._over = True
        await running.add_coordinator()

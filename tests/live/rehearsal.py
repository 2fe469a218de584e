"""Run the live suite against the scripted API: `python -m tests.live.rehearsal [PYTEST ARGS]`.

It needs no key. It shows that the suite works, and nothing about the real API.
"""

import asyncio
import os
import sys

from tests.live import suite
from turnfleet.testing import Call, Pause, Reply, ScriptedAPI, Thinking


def script(request):
    match request.prompt:
        case suite.PUZZLE if request.results:
            return f"The word is {request.results[0].text}."
        case suite.PUZZLE:
            return Reply(Thinking("By the Chinese remainder theorem, 346."), Call("open_locker", {"number": 346}))
        case suite.CAPITAL:
            return '{"name": "Paris", "population": 2100000}'
        case suite.COUNT:
            return Reply("one\ntwo\n", Pause(60, ping_every=1))
    return "Hello. MARMALADE" if b"MARMALADE" in request.raw else "Hello."


async def main():
    async with ScriptedAPI(script, api_key="rehearsal") as api:
        variables = {name: value for name, value in os.environ.items() if not name.startswith("ANTHROPIC_")}
        variables |= {"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": api.api_key}
        pytest = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "pytest", suite.__file__, *sys.argv[1:], env=variables
        )
        return await pytest.wait() or "\n".join(api.rejected) or 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))

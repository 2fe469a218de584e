"""Sets up what the demo needs, has its scenes played, and takes everything down again."""

import asyncio
import os
import secrets
import subprocess
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import click

from turnfleet.cli import children, scenes
from turnfleet.cli.options import variable
from turnfleet.demo import hurried, shop, story
from turnfleet.testing.api import ScriptedAPI
from turnfleet_broker.client.client import Client
from turnfleet_broker.embedded import embedded
from turnfleet_broker.errors import TurnfleetError
from turnfleet_broker.namespace import Namespace
from turnfleet_broker.settings import Settings

_APP = f"{hurried.__name__}:app"
_ROLES = {"worker": "coordinator", "tools": "tool worker"}
_PLAY_SECONDS = 600

Processes = dict[str, subprocess.Popen[bytes]]


async def perform(live: bool) -> None:
    if live:
        await hurried.app.coordinator(Settings()).api.aclose()  # without a key, say so before anything starts
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="turnfleet-")))
        settings, redis = _redis(stack, folder)
        client = await stack.enter_async_context(Client(settings.redis_url, namespace=settings.namespace))
        stack.push_async_callback(_erase, settings)
        env = dict(os.environ) if live else await _scripted_model(stack)
        processes = _start_roles(stack, settings, env | {shop.BOOKS_VARIABLE: str(folder / "shop.sqlite3")})

        click.secho("A customer-support agent on turnfleet", bold=True)
        click.echo(
            f"  Model:     {'Claude, through the real API' if live else 'scripted, not Claude (--live uses it)'}"
        )
        click.echo(f"  Redis:     {redis}")
        click.echo(f"  Processes: {', '.join(f'{role} (pid {each.pid})' for role, each in processes.items())}")
        await _play(client, processes)

    click.echo("\nThe agent is in turnfleet/demo/support.py. Make an agent of your own: turnfleet init")


def _redis(stack: AsyncExitStack, folder: Path) -> tuple[Settings, str]:
    namespace = f"demo-{secrets.token_hex(4)}"
    if url := os.getenv(variable("redis_url")):
        description = f"yours, in the namespace {namespace}, which is deleted at the end"
    else:
        url, description = stack.enter_context(embedded(folder))
    return Settings.load(redis_url=url, namespace=namespace), description


async def _scripted_model(stack: AsyncExitStack) -> dict[str, str]:
    """Start it, and return an environment that leads there and holds none of the user's credentials."""
    key = "scripted"
    api = await stack.enter_async_context(ScriptedAPI(story.model, api_key=key))
    env = {name: value for name, value in os.environ.items() if not name.startswith("ANTHROPIC_")}
    return children.without_proxy_for_loopback(env) | {"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": key}


def _start_roles(stack: AsyncExitStack, settings: Settings, env: dict[str, str]) -> Processes:
    env = env | children.as_variables(
        redis_url=settings.redis_url, namespace=settings.namespace, drain_seconds=1, metrics_port=0, log_level="error"
    )
    return {
        role: stack.enter_context(children.child(command, _APP, env=env, drain_seconds=1))
        for command, role in _ROLES.items()
    }


async def _play(client: Client, processes: Processes) -> None:
    playing, watching = asyncio.create_task(scenes.play(client)), asyncio.create_task(_first_to_exit(processes))
    try:
        done, _ = await asyncio.wait([playing, watching], timeout=_PLAY_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    finally:
        playing.cancel()
        watching.cancel()
    if watching in done:
        raise TurnfleetError(f"the demo's {watching.result()} has exited")
    if not done:
        raise TurnfleetError(f"the demo did not end within {_PLAY_SECONDS} s")
    playing.result()


async def _first_to_exit(processes: Processes) -> str:
    while not (ended := [role for role, process in processes.items() if process.poll() is not None]):
        await asyncio.sleep(0.1)
    return ended[0]


async def _erase(settings: Settings) -> None:
    namespace = await Namespace.open(settings)
    try:
        await namespace.erase()
    finally:
        await namespace.close()

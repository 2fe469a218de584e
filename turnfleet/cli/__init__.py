"""The `turnfleet` command. `--help` loads every command's module, so each imports its heavy parts late."""

import gc
import importlib
import io
import sys
from typing import Any

import click

from turnfleet.cli.terminal import INTERRUPTED, report
from turnfleet_broker.errors import TurnfleetError

# Each command's module and function, in the order that a new user meets them.
_COMMANDS = {
    "init": "init.init",
    "demo": "demo.demo",
    "dev": "dev.dev",
    "worker": "roles.worker",
    "tools": "roles.tools",
    "gateway": "gateway.gateway",
    "jobs": "jobs.jobs",
    "send": "send.send",
    "chat": "chat.chat",
    "approvals": "approvals.approvals",
    "approve": "approvals.approve",
    "deny": "approvals.deny",
    "compact": "compact.compact",
    "status": "status.status",
    "list": "list_.list_",
    "tail": "tail.tail",
    "show": "show.show",
    "pause": "pausing.pause",
    "resume": "pausing.resume",
    "cancel": "cancel.cancel",
    "retry": "retry.retry",
    "dead": "dead.dead",
    "export": "transfer.export",
    "import": "transfer.import_",
    "delete": "delete.delete",
    "doctor": "doctor.doctor",
    "dev-roles": "dev.dev_roles",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            return None
        module, _, function = _COMMANDS[name].partition(".")
        gc.disable()  # looking for garbage among modules, now and at exit, would be much of a short command's time
        command: click.Command = getattr(importlib.import_module(f"turnfleet.cli.commands.{module}"), function)
        gc.freeze()
        gc.enable()
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TurnfleetError as error:
            report(error)
            ctx.exit(1)
        except click.MissingParameter:
            raise  # here the usage helps
        except click.BadParameter as error:
            report(error.format_message())
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="turnfleet", message="turnfleet %(version)s")
def main() -> None:
    """Run Claude agents as a durable service."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace", line_buffering=True)  # a model writes more than some locales can show

"""The `turnfleet` command. Every command's module is loaded at start, so each imports its heavy parts late."""

import io
import sys
from typing import Any

import click

from turnfleet.cli.commands import approvals, cancel, chat, compact, demo, dev, init, roles, send
from turnfleet.cli.terminal import INTERRUPTED, report
from turnfleet_broker.errors import TurnfleetError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order that a new user meets them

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
    commands=[
        init.init,
        demo.demo,
        dev.dev,
        roles.worker,
        roles.tools,
        send.send,
        chat.chat,
        approvals.approvals,
        approvals.approve,
        approvals.deny,
        cancel.cancel,
        compact.compact,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="turnfleet", message="turnfleet %(version)s")
def main() -> None:
    """Run Claude agents as a durable service."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace", line_buffering=True)  # a model writes more than some locales can show


main.add_command(dev.dev_roles)

"""The `muster` command. A command's module is imported only when it is called, to keep start-up quick."""

import gc
from importlib import import_module
from typing import Any

import click

from controlplane.model.errors import MusterError, suggest

# Each module defines its commands under their own names, with `_` for `-`.
MODULES = {
    "submit": ["run", "submit"],
    "jobs": ["wait", "show", "queue", "logs", "why", "cancel", "retry", "extend"],
    "report": ["report"],
    "feed": ["feed"],
    "catalog": ["catalog"],
    "local": ["local"],
    "nodes": ["nodes", "blacklist", "report-bad", "drain", "resume", "leave", "forget"],
    "rebuild": ["rebuild-head"],
    "backup": ["backup", "held", "release"],
    "daemons": ["head", "nanny", "boot-service", "renew"],
    "discover": ["discover"],
    "init": ["init"],
    "inventory": ["inventory"],
    "image": ["image"],
    "install": ["install"],
    "power": ["power"],
    "rollout": ["reimage", "rollout", "rollback"],
    "exec": ["exec"],
    "docs": ["docs"],
    "drift": ["drift"],
    "lab": ["lab"],
}
COMMANDS = {command: module for module, commands in MODULES.items() for command in commands}
# In the help, each heading stands before this command.
HEADINGS = {"run": "Jobs", "nodes": "Nodes", "rebuild-head": "The head and the daemons", "init": "The site"}
# What a newcomer may try first.
GUESSES = {
    "status": "queue",
    "jobs": "queue",
    "list": "queue",
    "kill": "cancel",
    "stop": "cancel",
    "help": "--help",
}
CONTROLLERS_OWN = ("ansible", "ansible_runner", "packaging")  # heads and nodes do without these


class Muster(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"{__name__}.{COMMANDS[cmd_name]}")
        gc.freeze()  # or it would look through all that was imported, again and at exit
        gc.enable()
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if (typed := args[0]) not in COMMANDS and not ctx.resilient_parsing:
            remedy = f"did you mean {GUESSES[typed]}?" if typed in GUESSES else suggest(typed, COMMANDS)
            ctx.fail(f"No such command {typed!r}; {remedy}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Under headings, and each with its whole first sentence."""
        sections: dict[str, list[tuple[str, str]]] = {}
        for name in COMMANDS:
            if name in HEADINGS:
                rows = sections[HEADINGS[name]] = []
            command = self.get_command(ctx, name)
            assert command
            rows.append((name, command.get_short_help_str(limit=200)))
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MusterError as error:
            click.echo(f"muster: {error}", err=True)
            ctx.exit(error.exit_status)
        except ModuleNotFoundError as error:
            if str(error.name).partition(".")[0] not in CONTROLLERS_OWN:
                raise
            click.echo("muster: this machine has no Ansible; run this where you run site.yml", err=True)
            ctx.exit(2)
        except BrokenPipeError:
            raise  # Click ends quietly
        except OSError as error:
            # A full disk or a closed folder can stop any command.
            cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
            click.echo(
                f"muster: {cause}; check the path, its permissions and the space on its disk", err=True
            )
            ctx.exit(1)


@click.group(cls=Muster, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="muster-cluster")
def main() -> None:
    """Run jobs on a Muster cluster, and look after the cluster."""

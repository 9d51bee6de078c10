"""What Tab offers. It connects to nothing, and keeps quiet about files that it cannot read."""

import glob
from contextlib import suppress

import click
from click.shell_completion import CompletionItem

from runwatch.cli.ssh_hosts import configured_hosts
from runwatch.model.problem import Problem


def files(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="file")]


def demos(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    from runwatch.collectors.demo.scenarios import SCENARIOS

    known = {name: demo.description for name, demo in SCENARIOS.items()}
    known["list"] = "name the scenarios"
    return [CompletionItem(name, help=known[name]) for name in known if name.startswith(typed)]


def targets(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    user = typed[: typed.rfind("@") + 1]
    configured = configured_hosts(context.params.get("ssh_config"))
    hosts = [] if user == "@" else [user + host for host in configured]
    groups = [user + group for group in _groups()] if user in ("", "@") else []
    names = [name for name in (*groups, *hosts) if name.startswith(typed)]
    if not names:
        return files(context, parameter, typed)
    # bash offers its own files only when there is nothing else.
    paths = sorted(glob.glob(glob.escape(typed) + "*"))
    return [CompletionItem(word) for word in dict.fromkeys([*names, *paths])]


def _groups() -> list[str]:
    from runwatch.config.config_file import load_config

    with suppress(Problem):
        return list(load_config().groups)
    return []

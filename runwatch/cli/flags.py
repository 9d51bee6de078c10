"""The flags, in the groups that --help shows."""

from collections.abc import Callable
from typing import Any

import click

from runwatch import __version__
from runwatch.cli import completion
from runwatch.cli.console import write_stdout
from runwatch.model.options import INTERVAL_RANGE_S, THEMES

_ABOUT = """Watch distributed training on GPUs and Ascend NPUs.

A TARGET is a host that you can reach with ssh, a log, a folder of logs, or - for standard input.
With none, this machine is watched.
"""
_EPILOG = """\
Examples:
  runwatch node01 node02               watch the jobs on two hosts
  runwatch 'node[01-16]'               on sixteen, in Slurm's notation
  runwatch node01:/data/train.log      with this log, not the discovered ones
  runwatch logs/ -o report.md          write a report on saved logs
  runwatch a.log --once --steps 11:90  summarise those steps
  runwatch n1 --headless --notify URL  be told when something goes wrong
  runwatch --demo                      try it on a simulated cluster

Configuration: ~/.config/runwatch/config.toml, or under $XDG_CONFIG_HOME
Completion: eval "$(_RUNWATCH_COMPLETE=bash_source runwatch)"; also zsh, fish
Exit status: 0 done, 1 --fail-on matched, 2 wrong usage, 3 nothing was read
"""


def _option(usage: str, help: str, name: str = "", **settings: Any) -> click.Option:
    """`usage` is as the help shows it: `--flag`, or `-f,--flag VALUE`."""
    flags, _, value = usage.partition(" ")
    if value in ("FILE", "KEY"):
        settings["shell_complete"] = completion.files
    if not value and "type" not in settings:
        settings["is_flag"] = True
    names = filter(None, [*flags.split(","), name])
    return click.Option(list(names), metavar=value or None, help=help, **settings)


def _print_and_exit_option(
    usage: str, help: str, text: Callable[[click.Context], str]
) -> click.Option:
    """click's own --help and --version end with status 1 on a closed pipe."""

    def show(context: click.Context, _: click.Parameter, given: bool) -> None:
        if given and not context.resilient_parsing:
            write_stdout(text(context) + "\n")
            context.exit()

    return _option(usage, help, callback=show, is_eager=True, expose_value=False)


_GROUPS = {
    "What to watch": (
        _option("--hostfile FILE", "Take hosts from a host file.", "hostfiles", multiple=True),
        _option("--slurm JOB", "Watch this Slurm job's nodes and output."),
        _option("--log GLOB", "Also follow these logs on every host.", "logs", multiple=True),
        _option("--run NAME", "Only the run with this name or id."),
        _option(
            "--compare TARGET",
            "Set this baseline run beside each run.",
            shell_complete=completion.targets,
        ),
        _option("--tolerance PERCENT", "Pass or fail: 2%, or loss=1%,grad_norm=10%."),
        _option("--replay FILE", "Open a recording."),
        _option(
            "--demo [SCENARIO]",
            "A simulated cluster; 'list' names the scenarios.",
            is_flag=False,
            flag_value="",
            shell_complete=completion.demos,
        ),
    ),
    "Connecting": (
        _option("-F FILE", "SSH configuration file, as for ssh.", "ssh_config"),
        _option("-i KEY", "Private key, as for ssh.", "identities", multiple=True),
        _option("--via 'CMD {host}'", "Reach hosts through this command, not SSH."),
        _option("--doctor", "Say what works, what does not, and the remedy."),
    ),
    "Reading": (
        _option(
            "--interval S",
            "Seconds between readings (2).",
            type=click.FloatRange(*INTERVAL_RANGE_S),
            default=2.0,
        ),
        _option(
            "--hang-after S",
            "Call a run hung after this long without a step.",
            type=click.FloatRange(0, min_open=True),
        ),
        _option(
            "--pattern REGEX",
            "An extra line format; named groups are metrics.",
            "patterns",
            multiple=True,
        ),
        _option("--stacks", "Take the ranks' Python stacks, with py-spy."),
        _option(
            "--profile S",
            "Sample the stacks to see where the time goes.",
            type=click.IntRange(1, 600),
        ),
    ),
    "Without the app": (
        _option("--once", "Read all there is, print a snapshot, and exit."),
        _option("--headless", "Keep watching; print an event at each change."),
        _option("--duration S", "Watch this long.", type=click.FloatRange(0)),
        _option("--until-done", "Go on until the watched runs have ended."),
        _option(
            "--fail-on LEVEL",
            "Exit 1 on a warning or critical finding, active or past.",
            type=click.Choice(["warning", "critical"]),
        ),
    ),
    "Output": (
        _option(
            "--format FORMAT",
            "text, markdown, json or csv. Default: by the extension of -o, else text.",
            type=click.Choice(["text", "markdown", "json", "csv"]),
        ),
        _option("-o,--output FILE", "Print to this file."),
        _option("--steps A:B", "The steps that the summary and the trend cover."),
        _option("--redact", "Replace hosts, addresses, users and home paths."),
        _option(
            "--theme THEME", "dark or light. Default: by COLORFGBG.", type=click.Choice(THEMES)
        ),
        _option("--ascii", "Draw lines, bars and charts with ASCII alone."),
    ),
    "Alerts, metrics and recordings": (
        _option("--notify URL", "Send findings to a chat, mail or webhook.", multiple=True),
        _option("--on-finding CMD", "Run this with each event on standard input."),
        _option("--prometheus [ADDR:]PORT", "Serve /metrics, on 127.0.0.1 by default."),
        _option("--record FILE", "Keep what is collected in this file."),
    ),
    "About": (
        _print_and_exit_option(
            "--version", "Show the version.", lambda _: f"runwatch {__version__}"
        ),
        _print_and_exit_option("-h,--help", "Show this help.", click.Context.get_help),
    ),
}


class RunwatchCommand(click.Command):
    def __init__(self, callback: Callable[..., int]) -> None:
        targets = click.Argument(
            ["targets"], nargs=-1, metavar="[TARGET]...", shell_complete=completion.targets
        )
        params = [targets, *(option for group in _GROUPS.values() for option in group)]
        super().__init__(
            "runwatch", callback=callback, params=params, help=_ABOUT, add_help_option=False
        )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(len(_usage(option)) for group in _GROUPS.values() for option in group)
        for title, options in _GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(_usage(o).ljust(width), o.help or "") for o in options])

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(f"\n{_EPILOG}")


def _usage(option: click.Option) -> str:
    return f"{', '.join(option.opts)} {option.metavar or ''}"

"""The command line. Everything heavy is imported by the mode that needs it."""

import sys
from typing import Any

import click

from runwatch import __version__
from runwatch.console import Exit, say, write
from runwatch.model.problem import Problem, Unavailable
from runwatch.options import Options

_EXAMPLES = """\b
Examples:
  runwatch node01 node02            watch the jobs on two hosts
  runwatch 'node[01-16]'            on sixteen, in Slurm's notation
  runwatch node01:/data/train.log   with this log in place of the discovered ones
  runwatch logs/ -o report.md       write a report on saved logs
  runwatch --demo                   try it on a simulated cluster
"""
_SECONDS = click.FloatRange(0.05, 86400)


@click.command(epilog=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@click.option(
    "--demo",
    is_flag=False,
    flag_value="",
    metavar="[SCENARIO]",
    help="Watch a simulated cluster; 'list' names the scenarios.",
)
@click.option("-F", "ssh_config", metavar="FILE", help="SSH configuration file, as for ssh.")
@click.option("-i", "identities", metavar="KEY", multiple=True, help="Private key, as for ssh.")
@click.option(
    "--hostfile",
    "hostfiles",
    metavar="FILE",
    multiple=True,
    help="Take hosts from an MPI, DeepSpeed or plain host file.",
)
@click.option("--slurm", metavar="JOB", help="Watch this Slurm job's nodes and output.")
@click.option(
    "--via", metavar="'CMD {host}'", help="Reach hosts through this command instead of SSH."
)
@click.option(
    "--log", "logs", metavar="GLOB", multiple=True, help="Also follow these logs on every host."
)
@click.option(
    "--pattern",
    "patterns",
    metavar="REGEX",
    multiple=True,
    help="An extra line format; its named groups are metrics.",
)
@click.option("--compare", metavar="TARGET", help="Set this baseline run beside each run.")
@click.option("--doctor", is_flag=True, help="Say what works, what does not, and how to mend it.")
@click.option(
    "--interval", type=_SECONDS, default=2.0, metavar="S", help="Seconds between readings (2)."
)
@click.option(
    "--hang-after",
    type=click.FloatRange(0, min_open=True),
    metavar="S",
    help="Call a run hung after this long without a step.",
)
@click.option("--stacks", is_flag=True, help="Take the ranks' Python stacks, with py-spy.")
@click.option("--once", is_flag=True, help="Read everything there is, print a snapshot, and exit.")
@click.option(
    "--duration", type=click.FloatRange(0), metavar="S", help="Watch this long before printing."
)
@click.option(
    "--format",
    type=click.Choice(["text", "markdown", "json", "csv"]),
    help="What is printed. Default: by FILE's extension, else text.",
)
@click.option("-o", "--output", metavar="FILE", help="Print to this file.")
@click.option(
    "--fail-on",
    type=click.Choice(["warning", "critical"]),
    help="Exit 1 if there is such a finding, active or past.",
)
@click.option(
    "--theme", type=click.Choice(["dark", "light"]), help="Default: by COLORFGBG, else dark."
)
@click.option("--ascii", is_flag=True, help="Draw lines, bars and charts with ASCII alone.")
@click.option("--run", metavar="ID", help="Only this run.")
@click.option("--steps", metavar="A:B", help="The steps that the summary and the trend cover.")
@click.option("--redact", is_flag=True, help="Replace hosts, addresses, users and home paths.")
@click.option("--headless", is_flag=True, help="No screen; print an event at each change.")
@click.option("--until-done", is_flag=True, help="Go on until the watched runs have ended.")
@click.option(
    "--notify", metavar="URL", multiple=True, help="Send findings to a chat, mail or webhook."
)
@click.option("--on-finding", metavar="CMD", help="Run this with each event on standard input.")
@click.option(
    "--prometheus", metavar="[ADDR:]PORT", help="Serve /metrics, on 127.0.0.1 by default."
)
@click.option("--record", metavar="FILE", help="Keep what is collected in this file.")
@click.option("--replay", metavar="FILE", help="Open a recording.")
@click.version_option(__version__, message="runwatch %(version)s")
def command(**given: Any) -> Exit:
    """Watch distributed training on GPUs and Ascend NPUs.

    A TARGET is a host that you can reach with ssh, a log, a folder of logs, or - for standard
    input. With none, this machine is watched.
    """
    options = Options(**given)
    if options.demo == "list":
        return _list_demos()
    if options.doctor:
        from runwatch.doctor.visit import run_doctor

        return run_doctor(options)
    prints = options.format or options.output or options.fail_on or options.duration is not None
    if options.once or options.stacks or prints or not sys.stdout.isatty():
        from runwatch.once import run_once

        return run_once(options)
    from runwatch.screen import run_screen

    return run_screen(options)


def _list_demos() -> Exit:
    from runwatch.collectors.demo.scenarios import SCENARIOS

    width = max(map(len, SCENARIOS))
    write("".join(f"{name:{width}}  {demo.description}\n" for name, demo in SCENARIOS.items()))
    return Exit.DONE


def main() -> int:
    try:
        return int(command.main(prog_name="runwatch", standalone_mode=False))
    except click.UsageError as error:
        say(f"{error.format_message().rstrip('.')}; see runwatch --help")
    except Unavailable as problem:
        say(str(problem))
        return Exit.NOTHING_READ
    except Problem as problem:
        say(str(problem))
    except (click.Abort, KeyboardInterrupt):
        return Exit.INTERRUPTED
    return Exit.USAGE

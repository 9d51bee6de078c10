"""Ask Slurm about one job: the controller, or the accounts once that has forgotten it."""

import os
import re
import subprocess

from runwatch.collectors.slurm.job import Fields, SlurmJob, job_from_record, parse_records
from runwatch.model.problem import Problem, Unavailable

_COMMAND_TIMEOUT_S = 15
_ID = re.compile(r"[1-9][0-9]{0,9}([_+][0-9]{1,10})?")
_UNKNOWN = re.compile(r"Invalid job id|Job \S+ not found")
_SEPARATOR = "\x1f"
_ACCOUNTS = {  # sacct's names, and scontrol's for the same
    "JobID": "Known",
    "JobIDRaw": "JobId",
    "State": "JobState",
    "ExitCode": "ExitCode",
    "NodeList": "NodeList",
    "Timelimit": "TimeLimit",
    "User": "UserId",
    "JobName": "JobName",
    "WorkDir": "WorkDir",
}
# The newer the Slurm, the more its accounts say of a job's output.
_OUTPUT_COLUMNS = (
    ("StdOut", "StdErr", "Restarts", "SLUID"),
    ("StdOut", "StdErr"),
    ("SubmitLine",),
    (),
)
_OUTPUT_OPTIONS = {"StdOut": r"-o ?|--output[= ]", "StdErr": r"-e ?|--error[= ]"}


class NoSuchJob(Problem):
    """Slurm answers, and does not know the job."""


def query_job(id: str) -> SlurmJob:
    """Raises Unavailable if Slurm cannot be asked."""
    if not _ID.fullmatch(id):
        raise Problem(f"{id!r} is not a Slurm job id; write for example --slurm 4242 or 4242_7")
    records = _from_controller(id) or _from_accounts(id)
    if not records:
        raise NoSuchJob(
            f"Slurm knows no job {id}; check `squeue --me`, "
            "or give runwatch an old job's output file in place of --slurm"
        )
    task = records[-1].get("ArrayTaskId")
    if task and (len(records) > 1 or not task.isdigit()):
        first = re.split(r"\D", task.lstrip("["))[0]
        array = records[-1].get("ArrayJobId", id)
        raise Problem(f"job {id} is an array; name one task, as in --slurm {array}_{first}")
    if len(records) > 1:
        raise Problem(f"job {id} has several components; name one, as in --slurm {id}+0")
    return job_from_record(records[0])


def _from_controller(id: str) -> list[Fields]:
    done = _run("scontrol", "show", "job", id)
    records = parse_records(done.stdout)
    if not records and not _UNKNOWN.search(done.stderr + done.stdout):
        said = (done.stderr or done.stdout).strip().rpartition("\n")[2][:200] or "no answer"
        raise Unavailable(f"scontrol cannot show job {id} ({said}); check `scontrol ping`")
    return records


def _from_accounts(id: str) -> list[Fields]:
    """Empty also where the cluster keeps no accounts."""
    for extra in _OUTPUT_COLUMNS:
        names = [*_ACCOUNTS.values(), *extra]
        options = ["--allocations", "--noheader", "--parsable2", f"--delimiter={_SEPARATOR}"]
        columns = ",".join([*_ACCOUNTS, *extra])
        try:
            done = _run("sacct", *options, f"--jobs={id}", f"--format={columns}")
        except Unavailable:
            break
        if "Invalid field" not in done.stderr:
            rows = (line.split(_SEPARATOR) for line in done.stdout.split("\n"))
            return [
                _as_shown(dict(zip(names, row, strict=True)))
                for row in rows
                if len(row) == len(names)
            ]
    return []


def _as_shown(row: dict[str, str]) -> Fields:
    array, _, task = row["Known"].partition("_")
    if task:
        row |= {"ArrayJobId": array, "ArrayTaskId": task}
    for key, option in _OUTPUT_OPTIONS.items():
        if given := re.search(rf" (?:{option})(\S+)", row.get("SubmitLine", "")):
            row[key] = given[1]
    return row | {"StdOut": row.get("StdOut") or ("slurm-%A_%a.out" if task else "slurm-%j.out")}


def _run(*argv: str) -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_COMMAND_TIMEOUT_S,
            check=False,
        )
    except OSError as error:
        raise Unavailable(
            f"cannot run {argv[0]}: {error.strerror}; --slurm needs Slurm's commands, "
            "so use it on a login node, or name the hosts"
        ) from None
    except subprocess.TimeoutExpired:
        raise Unavailable(
            f"{argv[0]} did not answer within {_COMMAND_TIMEOUT_S} s; check `scontrol ping`"
        ) from None
    return subprocess.CompletedProcess(
        argv, done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr)
    )

"""One simulated host, reporting what the probe would find on it."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from runwatch.collectors.demo import processes
from runwatch.collectors.demo.job import SimulatedJob
from runwatch.collectors.demo.launch import Launch
from runwatch.collectors.demo.scenario import DeviceFigures
from runwatch.collectors.vendors.registry import device_tools, with_visibility_variables
from runwatch.collectors.vendors.tool import Output, Report
from runwatch.model.devices import Holder
from runwatch.model.readings import (
    DeviceReading,
    HostStatus,
    ProcessReading,
    Reading,
    StackReading,
    SystemReading,
)

_DEVICES = 8
_SKETCHES = 2  # readings of its devices that a sketched host shows in turn
_OTHER_USERS_PROCESS = Holder(9_317, "guest", "python")
_CUT_OFF = "the connection timed out; check that the host is up and that the network reaches it"


class SimulatedHost:
    def __init__(self, job: SimulatedJob, jobs: Sequence[SimulatedJob], number: int) -> None:
        """`job`'s scenario says what the host is like. Of `jobs` on one device, the last counts."""
        self._job = job
        self._scenario = self._job.scenario
        self.name = self._job.hostname(number)
        self._number = number
        self._all_launches = [
            Launch(each, number - each.scenario.first_host)
            for each in jobs
            if 0 <= number - each.scenario.first_host < each.scenario.hosts
        ]
        self._launches: list[Launch] = []  # those that have begun
        program = self._scenario.hardware.program
        self._tool = next(tool for tool in device_tools() if tool.program == program)
        self._sketches: deque[Report] = deque()
        self._reachable: bool | None = None
        self.has_ranks = False  # in view, at the last reading

    def readings(self, at: float) -> Iterator[Reading]:
        """What is new since the last call."""
        step = self._job.steps_done(at)
        reachable = not any(f.cuts_off(self._number, step) for f in self._scenario.faults)
        if reachable != self._reachable:
            self._reachable = reachable
            if reachable:
                yield HostStatus(self.name, at, "ok", hostname=self.name)
            else:
                yield HostStatus(self.name, at, "unreachable", _CUT_OFF)
        if not reachable:
            self.has_ranks = False
            return
        self._launches = [each for each in self._all_launches if each.job.under_way_at <= at]
        ranks = tuple(rank for launch in self._launches for rank in launch.processes(at))
        self.has_ranks = bool(ranks)
        holders = (_OTHER_USERS_PROCESS,) if self._scenario.strangers else ()
        yield ProcessReading(self.name, at, ranks, holders=holders)
        report = self._sketch(at) if self._scenario.sketched and ranks else self._ask_tool(at)
        yield DeviceReading(self.name, at, report.devices, report.error)
        pids = [rank.pid for rank in ranks]
        yield SystemReading(self.name, at, processes.system(self._job, self._number, at, pids))
        for launch in self._launches:
            yield from launch.new_output(at)

    def stacks(self, at: float, seconds: int) -> StackReading:
        """Samples are those of the seconds just past, so that nobody waits for a demo."""
        running = (launch for launch in self._launches if launch.running(at))
        ranks = ((each.job, rank) for each in running for rank in each.ranks)
        if seconds:
            stacks = tuple(processes.samples(job, rank, at, seconds) for job, rank in ranks)
        else:
            stacks = tuple(processes.stack(job, rank, at) for job, rank in ranks)
        return StackReading(self.name, at, stacks, seconds, at - seconds)

    def _sketch(self, at: float) -> Report:
        if len(self._sketches) < _SKETCHES:
            self._sketches.append(self._ask_tool(at))
        else:
            self._sketches.rotate(-1)
        return self._sketches[-1]

    def _ask_tool(self, at: float) -> Report:
        hardware = self._scenario.hardware
        in_use = dict(pair for launch in self._launches for pair in launch.gauges(at))
        gauges = [in_use.get(device) or self._spare(device) for device in range(_DEVICES)]
        conversation = self._tool.read()
        arguments = next(conversation)
        try:
            while True:
                printed = hardware.answer(hardware, arguments, gauges)
                arguments = conversation.send(Output(0, printed))
        except StopIteration as end:
            report: Report = end.value
            return replace(report, devices=with_visibility_variables(report.devices))

    def _spare(self, device: int) -> DeviceFigures:
        idle = self._job.idle_gauges(self._number * _DEVICES + device)
        if held_mib := self._scenario.strangers.get((self._number, device)):
            return replace(
                idle, pid=_OTHER_USERS_PROCESS.pid, process_mib=held_mib, power_w=idle.power_w * 1.5
            )
        return idle

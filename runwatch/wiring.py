"""Put together the Watch that the options ask for."""

import os
from collections.abc import Callable

from runwatch.baseline import Baseline
from runwatch.config import load_config
from runwatch.findings.policy import Policy
from runwatch.model.outlet import Outlet
from runwatch.model.readings import Reading
from runwatch.monitor import Monitor, Refinement
from runwatch.naming import named_targets
from runwatch.only_run import OnlyRun
from runwatch.options import Options
from runwatch.recorded import check_recording_options, recorder_for, replay_for
from runwatch.sources import sources_for
from runwatch.user_catalog import load_catalog
from runwatch.watch import Watch


def watch_for(options: Options, *listeners: Callable[[Reading], None], previews: bool) -> Watch:
    """With `previews`, the end of a large log is read first."""
    check_recording_options(options)
    catalog, problems = load_catalog(options.patterns)
    config = load_config()
    policy = Policy(options.interval, options.hang_after, config.thresholds, config.switched_off)
    targets, skipped = named_targets(options, config.groups)
    problems = [*problems, *skipped]
    sources = sources_for(options, targets, previews=previews) if options.replay is None else []
    refinements: list[Refinement] = []
    if options.run is not None:
        refinements.append(OnlyRun(options.run))
    if options.compare is not None:
        baseline = _baseline(options.compare, options)
        sources.append(baseline)
        refinements.append(baseline.beside)
    if options.replay is not None:
        return replay_for(options.replay, options, sources, refinements, listeners)
    outlets: list[Outlet] = []
    if options.prometheus is not None:
        from runwatch.prometheus.exporter import Exporter

        outlets.append(Exporter(options.prometheus, options.interval))
    if options.record is not None:  # last, so that another mistake leaves no file behind
        recorder = recorder_for(options.record, options, policy, len(sources), problems)
        listeners = (*listeners, recorder.hear)
        refinements.insert(0, recorder.with_failure)
        outlets.append(recorder)
    monitor = Monitor(
        catalog, len(sources), options.demo is not None, problems, policy, refinements
    )
    return Watch(sources, monitor, listeners, outlets)


def _baseline(target: str, options: Options) -> Baseline:
    is_file = os.path.lexists(target)
    its_own = Options(
        (target,),
        ssh_config=options.ssh_config,
        identities=options.identities,
        via=None if is_file else options.via,
        patterns=options.patterns,
        interval=options.interval,
    )
    return Baseline(target, watch_for(its_own, previews=False))

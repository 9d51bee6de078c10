"""Put together the Watch that the options ask for."""

from collections.abc import Callable

from runwatch.config import load_config
from runwatch.findings.policy import Policy
from runwatch.model.readings import Reading
from runwatch.monitor import Monitor
from runwatch.naming import named_targets
from runwatch.options import Options
from runwatch.sources import sources_for
from runwatch.user_catalog import load_catalog
from runwatch.watch import Watch


def watch_for(options: Options, *listeners: Callable[[Reading], None], previews: bool) -> Watch:
    """With `previews`, the end of a large log is read first."""
    catalog, problems = load_catalog(options.patterns)
    config = load_config()
    policy = Policy(options.interval, options.hang_after, config.thresholds, config.switched_off)
    targets, skipped = named_targets(options, config.groups)
    problems = [*problems, *skipped]
    sources = sources_for(options, targets, previews=previews)
    monitor = Monitor(catalog, len(sources), options.demo is not None, problems, policy)
    return Watch(sources, monitor, listeners)

"""What was set differently from one launch to the next."""

from runwatch.model.job_config import JobConfig
from runwatch.model.snapshot import Run
from runwatch.model.training import SettingChange


def changed_settings(before: Run, after: Run) -> tuple[SettingChange, ...]:
    """Only what both state: a missing line is no change."""
    old, new = _stated(before), _stated(after)
    changed = [name for name in new if name in old and old[name] != new[name]]
    return tuple(SettingChange(name, old[name], new[name]) for name in changed)


def _stated(run: Run) -> JobConfig:
    size = {"world_size": run.world_size} if run.world_size else {}
    return {**size, **run.settings, **run.versions}

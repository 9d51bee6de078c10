"""The user's configuration file. Everything in it is optional."""

from dataclasses import dataclass, field, fields

from runwatch.findings.detector import detectors
from runwatch.findings.hang import Hang
from runwatch.locations import config_folder
from runwatch.logs.datafile import Section
from runwatch.model.findings import CAUSE_KINDS


@dataclass(frozen=True, slots=True)
class Config:
    thresholds: dict[str, dict[str, float]] = field(default_factory=dict)
    switched_off: frozenset[str] = frozenset()
    groups: dict[str, tuple[str, ...]] = field(default_factory=dict)


def load_config() -> Config:
    path = config_folder() / "config.toml"
    if not path.exists():
        return Config()
    file = Section.read(path)
    file.allow("findings", "groups")
    findings = file.section("findings")
    findings.allow(*sorted({*CAUSE_KINDS, "stall", *(k for d in detectors() for k in d.kinds())}))
    kinds = {kind: findings.section(kind) for kind in findings.content}
    return Config(
        thresholds={kind: _thresholds(kind, table) for kind, table in kinds.items()},
        switched_off=frozenset(k for k, t in kinds.items() if t.get("enabled", bool) is False),
        groups=_groups(file.section("groups")),
    )


def _groups(table: Section) -> dict[str, tuple[str, ...]]:
    return {name: tuple(map(str.strip, table.texts(name))) for name in table.content}


def _thresholds(kind: str, table: Section) -> dict[str, float]:
    owners = [Hang] if kind == Hang.kind else [each for each in detectors() if each.kind == kind]
    defaults = {each.name: each.default for owner in owners for each in fields(owner)}
    table.allow("enabled", *defaults)
    given: dict[str, float] = {}
    for name in table.content.keys() - {"enabled"}:
        given[name] = table.need(name, int if isinstance(defaults[name], int) else float)
        if not given[name] > 0:
            table.fail(name, "must be above 0; to switch the finding off, set enabled = false")
    return given

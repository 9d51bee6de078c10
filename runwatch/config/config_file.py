"""The user's configuration file. Everything in it is optional."""

from dataclasses import dataclass, field, fields
from typing import Any

from runwatch.config.user_dirs import config_folder
from runwatch.findings.detector import all_detectors
from runwatch.findings.detectors.idle_holder import IDLE_HOLDER
from runwatch.logs.toml_table import TomlTable
from runwatch.model.findings import CAUSE_KINDS
from runwatch.model.options import INTERVAL_RANGE_S, THEMES
from runwatch.model.training import TRAINING_KINDS


@dataclass(frozen=True, slots=True)
class Config:
    defaults: dict[str, Any] = field(default_factory=dict)  # for options, by their names
    thresholds: dict[str, dict[str, float]] = field(default_factory=dict)
    switched_off: frozenset[str] = frozenset()
    groups: dict[str, tuple[str, ...]] = field(default_factory=dict)
    notify: tuple[str, ...] = ()


def load_config() -> Config:
    path = config_folder() / "config.toml"
    if not path.exists():
        return Config()
    file = TomlTable.read(path)
    file.allow("defaults", "alerts", "findings", "groups")
    findings = file.section("findings")
    detected = {kind for detector in all_detectors() for kind in detector.kinds()}
    findings.allow(*sorted({*CAUSE_KINDS, *TRAINING_KINDS, IDLE_HOLDER, *detected}))
    kinds = {kind: findings.section(kind) for kind in findings.content}
    return Config(
        defaults=_defaults(file.section("defaults")),
        thresholds={kind: _thresholds(kind, table) for kind, table in kinds.items()},
        switched_off=frozenset(k for k, t in kinds.items() if t.get("enabled", bool) is False),
        groups=_groups(file.section("groups")),
        notify=_urls(file.section("alerts")),
    )


def _urls(table: TomlTable) -> tuple[str, ...]:
    table.allow("notify")
    return table.texts("notify")


def _defaults(table: TomlTable) -> dict[str, Any]:
    table.allow("interval", "theme", "ascii")
    interval, (least, most) = table.get("interval", float), INTERVAL_RANGE_S
    if interval is not None and not least <= interval <= most:
        table.fail("interval", f"must be from {least:g} to {most:g} seconds")
    theme, ascii = table.choice("theme", THEMES), table.get("ascii", bool)
    given = {"interval": interval, "theme": theme, "ascii": ascii}
    return {name: value for name, value in given.items() if value is not None}


def _groups(table: TomlTable) -> dict[str, tuple[str, ...]]:
    return {name: tuple(map(str.strip, table.texts(name))) for name in table.content}


def _thresholds(kind: str, table: TomlTable) -> dict[str, float]:
    detectors = [each for each in all_detectors() if each.kind == kind]
    defaults = {each.name: each.default for detector in detectors for each in fields(detector)}
    table.allow("enabled", *defaults)
    given: dict[str, float] = {}
    for name in table.content.keys() - {"enabled"}:
        given[name] = table.need(name, int if isinstance(defaults[name], int) else float)
        if not given[name] > 0:
            table.fail(name, "must be above 0; to switch the finding off, set enabled = false")
    return given

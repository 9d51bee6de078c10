"""The map's words: about the whole cluster, one host and one device."""

from collections import Counter

from textual.content import Content

from runwatch.model.devices import MIN_PEERS, DeviceProcess
from runwatch.model.metrics import metric_named
from runwatch.model.snapshot import Host, Snapshot
from runwatch.model.units import age, counted, gib
from runwatch.outputs.reports.wording import Status, host_status, rank_status
from runwatch.tui.views.map.cells import STATES
from runwatch.tui.views.map.device_map import DeviceMap, MappedDevice, is_stale
from runwatch.tui.widgets.device_text import describe, device_columns
from runwatch.tui.widgets.styles import join_with_dots, marked, muted, severity_text


def headline(cluster: DeviceMap) -> Content:
    """The device that most deserves a look."""
    if not cluster.suspects:
        devices = sum(len(host.devices) for host in cluster.snapshot.hosts)
        size = f"{counted(devices, 'device')} on {counted(len(cluster.snapshot.hosts), 'host')}"
        return Content.assemble(
            (size, "bold"), muted(f"; {without_suspect(cluster)}" if devices else "")
        )
    first, *others = cluster.suspects
    mapped = cluster.devices[first]
    severity, status = _status(mapped, cluster)
    place = mapped.host.name
    if mapped.device and mapped.state != "stale":
        place += f" #{mapped.device.index}" + (f" ({_rank_name(mapped)})" if mapped.rank else "")
    why = "; ".join(filter(None, (severity and status, _outlier_text(cluster, first))))
    more = f"  and {len(others):,} more" if others else ""
    return marked(severity or "warning", f"{place}: {why}").stylize("bold") + muted(more)


def without_suspect(cluster: DeviceMap) -> str:
    """A device is only compared with those of its model that work for the same run."""
    peers = Counter(
        (mapped.run.id, mapped.device.name)
        for mapped in cluster.devices
        if mapped.run and mapped.device and mapped.state == "training"
    )
    if max(peers.values(), default=0) < MIN_PEERS:
        return "too few work for one run to compare them"
    return "none stands out"


def about_device(cluster: DeviceMap, at: int) -> list[Content]:
    """Two lines: the device, and who is on it."""
    mapped = cluster.devices[at]
    if mapped.device is None:
        return [muted(mapped.host.device_error or "No device is known on this host"), Content()]
    device = describe(mapped.device)
    return [muted(device.plain) if mapped.state == "stale" else device, _holders(cluster, at)]


def device_rows(cluster: DeviceMap, mapped_devices: range, cursor: int) -> list[Content]:
    """A line for each of a host's devices."""
    rows = []
    for at in mapped_devices:
        mapped = cluster.devices[at]
        if mapped.device:
            text = f"#{mapped.device.index:<2} {device_columns(mapped.device)}  "
            style = "bold" if at == cursor else ""
            row = muted(text) if mapped.state == "stale" else Content.styled(text, style)
            pointer = ("▌" if at == cursor else " ", "$accent")
            rows.append(Content.assemble(pointer, row, _holders(cluster, at)))
    return rows


def about_host(host: Host, snapshot: Snapshot) -> Content:
    severity, status = host_status(host)
    parts: list[Content | str | None] = [Content.styled(host.name, "bold")]
    if severity:
        return join_with_dots(*parts, severity_text(severity, status), host.error)
    if is_stale(host, snapshot):
        parts.append(severity_text("warning", _stale_text(host, snapshot.taken_at)))
    if system := host.system:
        memory = f"{gib(system.mem_used_bytes)}/{gib(system.mem_total_bytes)} GiB"
        parts += [
            None if system.cpu_percent is None else muted("CPU ") + f"{system.cpu_percent:.0f}%",
            None if system.mem_used_bytes is None else muted("RAM ") + memory,
            _rates("net in/out", system.net_in_bytes_per_s, system.net_out_bytes_per_s),
            _rates("RDMA in/out", system.rdma_in_bytes_per_s, system.rdma_out_bytes_per_s),
            _rates("disk r/w", system.disk_read_bytes_per_s, system.disk_write_bytes_per_s),
            *(
                muted(f"{disk.mount} ") + f"{gib(disk.free_bytes)} GiB free"
                for disk in system.disks
            ),
        ]
    return join_with_dots(*parts, host.device_error if host.devices else None)


def _rates(name: str, *rates: float | None) -> Content | None:
    if all(rate is None for rate in rates):
        return None
    each = ("-" if rate is None else f"{rate / 2**20:,.0f}" for rate in rates)
    return muted(f"{name} ") + f"{'/'.join(each)} MiB/s"


def _holders(cluster: DeviceMap, at: int) -> Content:
    mapped = cluster.devices[at]
    severity, status = _status(mapped, cluster)
    own = mapped.rank.pid if mapped.rank else None
    others = [
        _process(process)
        for process in (mapped.device and mapped.device.processes) or ()
        if own is None or own not in (process.pid, process.container_pid)
    ]
    several = len(cluster.snapshot.runs) > 1
    return join_with_dots(
        _rank_name(mapped) + (f" of {mapped.run.title}" if several else "") if mapped.run else None,
        severity_text(severity, status) if severity else muted(status),
        severity_text("warning", _outlier_text(cluster, at)),
        *others,
    )


def _process(process: DeviceProcess) -> Content:
    name = ": ".join(filter(None, (process.user, process.program)))
    memory = "" if process.mem_bytes is None else f", {gib(process.mem_bytes)} GiB"
    return Content(name) + muted(f"{' ' if name else ''}pid {process.pid}{memory}")


def _rank_name(mapped: MappedDevice) -> str:
    if mapped.rank is None:
        return ""
    return f"pid {mapped.rank.pid}" if mapped.rank.rank is None else f"rank {mapped.rank.rank}"


def _status(mapped: MappedDevice, cluster: DeviceMap) -> Status:
    snapshot, device = cluster.snapshot, mapped.device
    if mapped.host.state != "ok":
        return host_status(mapped.host)
    if mapped.state == "stale":
        return "warning", _stale_text(mapped.host, snapshot.taken_at)
    status = rank_status(mapped.rank, mapped.run, snapshot) if mapped.rank and mapped.run else None
    if device and device.health in ("warning", "critical") and not (status and status[0]):
        return device.health, device.health_reason or f"device {device.health}"
    return status or (None, STATES[mapped.state][1])


def _stale_text(host: Host, now: float) -> str:
    return f"devices read {age(now - (host.devices_read_at or now))} ago"


def _outlier_text(cluster: DeviceMap, at: int) -> str:
    if at not in cluster.outliers:
        return ""
    oddest = max(cluster.outliers[at], key=lambda outlier: abs(outlier.score))
    metric = metric_named(oddest.metric)
    return f"{metric.label} {metric.text(oddest.value)}, peers {metric.text(oddest.median)}"

"""Write the files that the kernel shows under /sys for an InfiniBand adapter."""

PORT_FILES = {
    "state": "4: ACTIVE",
    "rate": "400 Gb/sec (4X NDR)",
    "link_layer": "InfiniBand",
    "counters/link_downed": 3,
    "counters/symbol_error": 5000,
    "counters/port_rcv_data": 0,
    "counters/port_xmit_data": 0,
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")


def write_port(sys, number, changes=None):
    adapter = sys / f"class/infiniband/mlx5_{number}"
    write(adapter, {"device/device": "0x1021", "device/current_link_width": 16})
    write(adapter / "ports/1", PORT_FILES | (changes or {}))
    write(sys / f"class/infiniband_verbs/uverbs{number}", {"ibdev": adapter.name})

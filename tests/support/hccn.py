"""What `hccn_tool` prints about a port, at noon by its own clock."""


def transcript(device, state, *downs):
    lines = [f"hccn_tool -i {device} -link -g", f"link status: {state}"]
    lines += [f"hccn_tool -i {device} -link_stat -g"]
    lines += [f"[device {device}]current time        : Fri Jan  8 12:00:00 2027"]
    lines += [f"[device {device}]    Fri Jan  8 {time} 2027    LINK DOWN" for time in downs]
    return "\n".join([*lines, ""]).encode()

"""The story that test_systemd.py runs under scripts/user-systemd: `under_systemd.py BINARY UNIT`.

The home folder, the network and the process table are all private there.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

from asking import connect, plain, script
from fixture.admin import Admin
from fixture.model import UPSTREAM_KEY, running_model
from fixture.stack import TIME_SERVER
from fixture.waiting import PATIENCE_SECONDS, until

HOME = Path.home()
TOOLMUX = HOME / ".cargo/bin/toolmux"
CONFIG = HOME / ".config/toolmux/config.toml"
UNITS = HOME / ".config/systemd/user"


def main(binary, unit):
    assert os.getppid() == 1, "this would change your own home: run it under scripts/user-systemd"
    bystanders = processes()
    with running_model() as model:
        install(binary, unit, model)

        systemctl("start")
        # Readiness means listening, so nothing here waits for the port.
        key = subprocess.check_output([TOOLMUX, "key"], text=True).strip()
        admin = Admin("http://127.0.0.1:8665", key)
        first = admin.ready_servers()["first"]
        assert_tool_works(admin, "first")
        daemon = show("MainPID")

        fed = show("WatchdogTimestampMonotonic")
        until("the watchdog to be fed", lambda: show("WatchdogTimestampMonotonic") != fed)

        CONFIG.write_text(CONFIG.read_text() + server("second"))
        systemctl("reload")
        assert admin.ready_servers()["first"]["pid"] == first["pid"]
        assert_tool_works(admin, "second")
        assert show("MainPID") == daemon

        before = processes() - bystanders
        assert len(before) >= 5, "the daemon, two servers and a child of each"
        os.kill(int(daemon), signal.SIGKILL)
        until("the restart", lambda: show("NRestarts") == "1" and show("SubState") == "running")
        assert not before & processes(), before & processes()
        assert sorted(admin.ready_servers()) == ["first", "second"]
        assert_tool_works(admin, "second")

        systemctl("stop")
        assert show("Result") == "success", show("Result")
        assert processes() <= bystanders, processes() - bystanders


def install(binary, unit, model):
    files = {
        UNITS / "toolmux.service": unit.read_text(),
        UNITS / "toolmux.service.d/test.conf": "[Service]\nWatchdogSec=6\n",
        CONFIG: f"""
            upstreams.chat = {{ base_url = "{model}/chat/v1", api_key = "{UPSTREAM_KEY}" }}
            features.auto_approve_tools = true
            {server("first")}""",
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x") as file:
            file.write(text)
    TOOLMUX.parent.mkdir(parents=True)
    TOOLMUX.symlink_to(binary)
    subprocess.run(["systemctl", "--user", "daemon-reload"], check=True)


def server(name):
    """A server with a child of its own that would outlive it."""
    command = f"sleep 1000 </dev/null >/dev/null & exec '{TIME_SERVER}'"
    return f'mcp_servers.{name} = {{ command = "sh", args = ["-c", "{command}"] }}\n'


def assert_tool_works(admin, name):
    call = f"mcp__{name}__get_current_time", {"timezone": "Asia/Tokyo"}
    messages = script({"calls": [call]}, {"text": "$results"})
    with connect(admin) as client:
        reply = plain(client, model="chat/scripted", messages=messages)
    assert "+09:00" in reply.text, reply


def systemctl(*words):
    argv = ["systemctl", "--user", *words, "toolmux.service"]
    return subprocess.check_output(argv, text=True, timeout=PATIENCE_SECONDS).strip()


def show(name):
    return systemctl("show", "--value", "--property", name)


def processes():
    """Every live process, as its id and its command line. A zombie has no command line."""
    found = set()
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found.add((int(path.parent.name), path.read_text()))
        except OSError:
            continue
    return {(pid, command) for pid, command in found if command}


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""What test_systemd.py has `toolmux service` do: `service_stories.py BINARY STORY`.

Each runs under scripts/user-systemd, where the home, the network and the process table are private.
"""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys

from asking import connect, plain, script
from fixture.admin import Admin
from fixture.model import UPSTREAM_KEY, running_model
from fixture.stack import NODE_SERVERS, TIME_SERVER
from fixture.waiting import PATIENCE_SECONDS, until
from under_systemd import (
    CONFIG,
    HOME,
    TOOLMUX,
    UNITS,
    assert_tool_works,
    processes,
    show,
    systemctl,
)

ADDRESS = "127.0.0.1", 8665
ENV_FILE = CONFIG.with_name("env")
TOKEN = "two words, a #, a $dollar, 'single' and \"double\" quotes"
NOT_RUNNING = 3

# The manager was started without any of these, so only `service install` can pass them on.
SHELL_ONLY = HOME / "my tools 100%"
SHELL = {
    **os.environ,
    "PATH": f"{SHELL_ONLY}:{os.environ['PATH']}",
    "NOTES_TOKEN": TOKEN,
    "MODEL_KEY": UPSTREAM_KEY,
    "UNRELATED_SECRET": "no server asks for this",
}


def install():
    bystanders = processes()
    assert status(NOT_RUNNING) == {"installed": False, "running": False, "socket_activated": False}

    toolmux("service", "install")
    assert status() == {"installed": True, "running": True, "socket_activated": False}
    assert systemctl("is-enabled") == "enabled"
    admin = owner()
    assert sorted(admin.ready_servers()) == ["clock", "everything"]
    assert_tool_works(admin, "clock")
    assert server_environment(admin)["TOKEN"] == TOKEN

    assert stat.S_IMODE(ENV_FILE.stat().st_mode) == 0o600
    assert "UNRELATED_SECRET" not in ENV_FILE.read_text()
    for path in CONFIG, UNITS / "toolmux.service":
        assert "two words" not in path.read_text(), path
        assert UPSTREAM_KEY not in path.read_text(), path

    daemon = show("MainPID")
    toolmux("service", "install", "--listen", "127.0.0.1:8666")
    assert show("MainPID") != daemon
    assert is_refused()
    admin = Admin("http://127.0.0.1:8666", admin.key)
    assert server_environment(admin)["TOKEN"] == TOKEN
    assert ENV_FILE.read_text().count("NOTES_TOKEN") == 1

    kept = CONFIG.read_text(), ENV_FILE.read_text()
    toolmux("service", "uninstall")
    assert_uninstalled(bystanders)
    assert (CONFIG.read_text(), ENV_FILE.read_text()) == kept
    assert owner().key == admin.key


def activation():
    bystanders = processes()
    toolmux("service", "install", "--socket")
    admin = owner()

    def over_the_control_socket():
        servers = json.loads(toolmux("list", "--json"))["servers"]
        assert sorted(server["name"] for server in servers) == ["clock", "everything"]

    for use in (lambda: assert_tool_works(admin, "clock"), over_the_control_socket):
        systemctl("stop")
        assert status() == {"installed": True, "running": False, "socket_activated": True}
        assert processes() <= bystanders, processes() - bystanders
        use()
        assert show("SubState") == "running"

    # The gate holds the restart open, so these connections surely come while no daemon runs.
    gate = HOME / "gate"
    os.mkfifo(gate)
    hold = UNITS / "toolmux.service.d/hold.conf"
    write(hold, f"[Service]\nExecStartPre=cat {gate}\n")
    subprocess.run(["systemctl", "--user", "daemon-reload"], check=True)
    systemctl("restart", "--no-block")
    until("the old daemon to have gone", lambda: show("SubState") == "start-pre")
    control = f"{os.environ['XDG_RUNTIME_DIR']}/toolmux.sock"
    with socket.socket() as tcp, socket.socket(socket.AF_UNIX) as unix:
        for connection, address in (tcp, ADDRESS), (unix, control):
            connection.settimeout(PATIENCE_SECONDS)
            connection.connect(address)
            connection.sendall(b"GET /healthz HTTP/1.1\r\nhost: toolmux\r\n\r\n")
        gate.write_text("")
        for connection in tcp, unix:
            assert connection.makefile().readline() == "HTTP/1.1 200 OK\n"
    hold.unlink()

    toolmux("service", "install")
    assert status() == {"installed": True, "running": True, "socket_activated": False}
    assert_tool_works(admin, "clock")
    toolmux("service", "install", "--socket")
    assert status() == {"installed": True, "running": True, "socket_activated": True}
    assert_tool_works(admin, "clock")

    toolmux("service", "uninstall")
    assert_uninstalled(bystanders)
    assert is_refused()


def odd_places():
    """The manager reads ~/.config, whatever this shell's XDG_CONFIG_HOME says."""
    SHELL["XDG_CONFIG_HOME"] = str(HOME / "settings")
    (HOME / "settings").mkdir()
    CONFIG.parent.rename(HOME / "settings/toolmux")
    binary = TOOLMUX.resolve()
    for folder in "US$ 5%", "o'brien $x":
        (HOME / folder).mkdir()
        TOOLMUX.unlink()
        TOOLMUX.symlink_to(shutil.copy(binary, HOME / folder))
        toolmux("service", "install")
        assert status() == {"installed": True, "running": True, "socket_activated": False}
        assert_tool_works(owner(), "clock")
        systemctl("reload")
    toolmux("service", "uninstall")
    assert status(NOT_RUNNING)["installed"] is False


def failing():
    toolmux("service", "install")
    write(UNITS / "toolmux.service.d/slow.conf", "[Service]\nRestartSec=600\nWatchdogSec=2\n")
    subprocess.run(["systemctl", "--user", "daemon-reload"], check=True)
    systemctl("restart")

    os.kill(int(show("MainPID")), signal.SIGSTOP)

    until("the watchdog to end it", lambda: show("SubState") == "auto-restart")
    assert show("ExecMainStatus") == str(signal.SIGKILL.value), "another signal dumps core"
    assert "failing to start" in toolmux("service", "status", code=NOT_RUNNING)


def import_servers(model):
    SHELL_ONLY.mkdir()
    (SHELL_ONLY / "clock-server").symlink_to(TIME_SERVER)
    everything = str(NODE_SERVERS / "mcp-server-everything")
    servers = {
        "clock": {"command": "clock-server"},
        "everything": {"command": everything, "env": {"TOKEN": "${env:NOTES_TOKEN}"}},
    }
    write(HOME / ".cursor/mcp.json", json.dumps({"mcpServers": servers}))
    write(CONFIG, f'[upstreams.chat]\nbase_url = "{model}/chat/v1"\napi_key = "$MODEL_KEY"\n')
    toolmux("import", "--yes")
    toolmux("allow", "mcp__*")


def assert_uninstalled(bystanders):
    assert status(NOT_RUNNING) == {"installed": False, "running": False, "socket_activated": False}
    assert not [path for path in UNITS.rglob("toolmux.*") if not path.is_dir()]
    assert processes() <= bystanders, processes() - bystanders


def server_environment(admin):
    messages = script({"calls": [("mcp__everything__get-env", {})]}, {"text": "$results"})
    with connect(admin) as client:
        return json.loads(plain(client, model="chat/scripted", messages=messages).text)


def is_refused():
    with socket.socket() as connection:
        return connection.connect_ex(ADDRESS) != 0


def owner():
    return Admin("http://{}:{}".format(*ADDRESS), toolmux("key").strip())


def status(code=0):
    found = json.loads(toolmux("service", "status", "--json", code=code))
    return {key: found[key] for key in ("installed", "running", "socket_activated")}


def toolmux(*words, code=0):
    ran = subprocess.run(
        [TOOLMUX, *words],
        cwd=HOME,
        env=SHELL,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert ran.returncode == code, ran
    return ran.stdout


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def main(binary, story):
    assert os.getppid() == 1, "this would change your own home: run it under scripts/user-systemd"
    TOOLMUX.parent.mkdir(parents=True)
    TOOLMUX.symlink_to(binary)
    with running_model() as model:
        import_servers(model)
        stories = install, activation, odd_places, failing
        {story.__name__: story for story in stories}[story]()


if __name__ == "__main__":
    main(*sys.argv[1:])

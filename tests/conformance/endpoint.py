"""Runs a command against a new daemon that has the fixture server behind it.

The command gets the address of the MCP endpoint as its last argument. The suite cannot send a key,
so that address is a pipe to the control socket, which needs none. The pipe changes no byte.
"""

import argparse
import contextlib
import json
import os
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from fixture.admin import Admin
from fixture.model import running_model
from fixture.stack import binary, serving

CONFIG = """
tool_name_format = "{{tool}}"
# The pipe has a port of its own, so the daemon cannot know this origin for its own.
allowed_origins = ["{origin}"]

[upstreams.unused]
base_url = "{model}/chat/v1"

[mcp_servers.fixture]
command = {python}
args = ["-m", "server", "--revision", "{revision}"]
cwd = {here}

[features]
auto_approve_tools = true
"""


class Pipe(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, target: Path) -> None:
        super().__init__(("127.0.0.1", 0), PipeHandler)
        self.target = target


class PipeHandler(socketserver.BaseRequestHandler):
    server: Pipe

    def handle(self) -> None:
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with socket.socket(socket.AF_UNIX) as daemon:
            daemon.connect(str(self.server.target))
            replies = threading.Thread(target=copy, args=(daemon, self.request), daemon=True)
            replies.start()
            copy(self.request, daemon)
            replies.join()


def copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def running_daemon(revision: str) -> Iterator[str]:
    """The pipe's address, once the fixture server is ready."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_model() as model,
        Pipe(Path(scratch, "toolmux.sock")) as pipe,
    ):
        origin = f"http://127.0.0.1:{pipe.server_address[1]}"
        config = Path(scratch, "config/toolmux/config.toml")
        config.parent.mkdir(parents=True)
        python, here = json.dumps(sys.executable), json.dumps(str(Path(__file__).parent))
        config.write_text(
            CONFIG.format(origin=origin, model=model, python=python, revision=revision, here=here)
        )
        env = {"PATH": os.environ["PATH"], "HOME": scratch, "XDG_RUNTIME_DIR": scratch}
        env["XDG_CONFIG_HOME"] = str(config.parents[1])
        with serving(Path(scratch), env, "127.0.0.1:0") as url:
            key = subprocess.check_output([binary(), "key"], env=env, text=True).strip()
            spoken = Admin(url, key).ready_servers()["fixture"]["protocol_version"]
            if spoken != revision:
                raise RuntimeError(f"toolmux speaks {spoken} to a server of {revision}")
            threading.Thread(target=pipe.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield origin
            finally:
                pipe.shutdown()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision", help="the revision that the fixture server speaks")
    parser.add_argument("route", help="/mcp or /mcp/fixture")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    with running_daemon(arguments.revision) as origin:
        return subprocess.call([*arguments.command, origin + arguments.route])


if __name__ == "__main__":
    sys.exit(main())

"""Runs schemathesis against a daemon in a throwaway home, whose model and server never fail.

So every 5xx is the daemon's own.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from http.server import ThreadingHTTPServer
from pathlib import Path

from fixture import anthropic, chat, responses
from fixture.admin import Admin
from fixture.model import Handler
from fixture.script import Call, Json, Turn
from fixture.stack import serving

HERE = Path(__file__).resolve().parent
KEY = "the-owner-key-0123456789"
CONFIG = """
default_model = "chat/scripted"
features.auto_approve_tools = true
features.desktop_notifications = false

[upstreams]
chat = {{ base_url = "{model}/v1" }}
responses = {{ base_url = "{model}/v1", api = "responses" }}
anthropic = {{ base_url = "{model}/v1", api = "anthropic" }}

[mcp_servers]
s = {{ command = "{python}", args = ["{server}"] }}
spare = {{ command = "{python}", args = ["{server}"] }}
"""
DIALECTS = {"/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": anthropic}
RESULT = "the tool has answered"
FINISHED: Counter[str] = Counter()


class Agreeable(Handler):
    """Whatever it is asked, it calls a tool if it has one, and then answers."""

    def do_POST(self) -> None:  # noqa: N802 (the standard library's name)
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        request: Json = json.loads(body)
        FINISHED.update([self.path] if RESULT in body else [])
        may_call = "mcp__s__echo" in body and RESULT not in body
        calls = [Call("call_1", "mcp__s__echo", "{}")] if may_call else []
        turn = Turn("", 1, "Some words.", calls, refuse=None, hold=False, stall=False)
        if not (dialect := DIALECTS.get(self.path)):
            self.reply(200, {"object": "list", "data": []})
        elif request.get("stream") is True:
            usage = {"stream_options": {"include_usage": True}}
            self.stream(turn, dialect.events(turn, request | usage))
        else:
            self.reply(200, dialect.whole(turn))


def main() -> int:
    with (
        tempfile.TemporaryDirectory() as scratch,
        ThreadingHTTPServer(("127.0.0.1", 0), Agreeable) as model,
    ):
        threading.Thread(target=model.serve_forever, daemon=True).start()
        home, address = Path(scratch), f"http://127.0.0.1:{model.server_port}"
        (home / ".config/toolmux").mkdir(parents=True)
        config = CONFIG.format(model=address, python=sys.executable, server=HERE / "server.py")
        (home / ".config/toolmux/config.toml").write_text(config)
        env = {"HOME": scratch, "TOOLMUX_OWNER_KEY": KEY}
        with serving(home, env, "127.0.0.1:0") as url:
            Admin(url, KEY).ready_servers()
            command = [sys.executable, "-m", "schemathesis.cli"]
            command += ["--config-file", str(HERE / "schemathesis.toml"), "run"]
            command += [str(HERE.parents[1] / "openapi/openapi.json"), "--url", url]
            command += ["--header", f"Authorization: Bearer {KEY}", *sys.argv[1:]]
            env |= {"PATH": os.environ["PATH"], "SCHEMATHESIS_HOOKS": str(HERE / "hooks.py")}
            status = subprocess.call(command, cwd=home, env=env)
    print(f"Chats that got as far as a tool's result: {dict(FINISHED)}")
    return status or int(not FINISHED)


sys.exit(main())

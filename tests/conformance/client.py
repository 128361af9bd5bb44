"""Plays the user of toolmux for the conformance suite's client scenarios.

The suite runs this with a server's URL. It configures that server, starts the daemon that
$TOOLMUX_BIN names, logs in when told to, and calls every tool. Only toolmux speaks MCP and OAuth.
"""

import json
import os
import secrets
import shlex
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

NAME = "suite"
# A person gives up on a server that keeps asking.
MOST_LOGINS = 3
POLL_SECS = 0.05
# The client id that the suite expects. Neither side fetches it.
METADATA_URL = "https://conformance-test.local/client-metadata.json"
SAMPLES: dict[str, object] = {"string": "text", "number": 2, "integer": 3, "boolean": True}

Json = dict[str, Any]
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class User:
    def __init__(self, home: Path, url: str, oauth: dict[str, str]) -> None:
        self.binary = os.path.abspath(os.environ["TOOLMUX_BIN"])
        self.home = home
        self.key = secrets.token_hex(16)
        self.address = ""
        self.logins = 0
        self.environment = {
            "HOME": str(home),
            "BROWSER": shlex.join([sys.executable, os.path.abspath(__file__), "--browse"]),
            "TOOLMUX_OWNER_KEY": self.key,
        }
        lines = [
            'listen = "127.0.0.1:0"',
            # No chat is made, so the model's address is never called.
            f"upstreams.unused.base_url = {json.dumps(url + '/unused')}",
            'upstreams.unused.models = ["none"]',
            f"[mcp_servers.{NAME}]",
            f"url = {json.dumps(url)}",
            *(f"oauth.{key} = {json.dumps(value)}" for key, value in oauth.items()),
        ]
        config = home / ".config/toolmux/config.toml"
        config.parent.mkdir(parents=True)
        config.write_text("\n".join(lines) + "\n")

    @contextmanager
    def serving(self) -> Iterator[None]:
        daemon = subprocess.Popen(
            [self.binary, "serve"],
            env=self.environment,
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        assert daemon.stderr
        with daemon, ThreadPoolExecutor() as pool:
            try:
                for line in daemon.stderr:
                    sys.stderr.write(line)
                    if "listening on " in line:
                        self.address = line.split("listening on ")[1].split()[0]
                        break
                else:
                    sys.exit("the daemon did not start")
                pool.submit(sys.stderr.writelines, daemon.stderr)
                yield
            finally:
                daemon.terminate()

    def run(self, *args: str) -> subprocess.CompletedProcess[str]:
        ran = subprocess.run(
            [self.binary, *args],
            env=self.environment,
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        sys.stderr.write(f"$ toolmux {shlex.join(args)}\n{ran.stdout}{ran.stderr}")
        return ran

    def admin(self, path: str, body: Json | None = None) -> Json:
        request = urllib.request.Request(
            f"{self.address}/admin/{path}",
            data=None if body is None else json.dumps(body).encode(),
            headers={"Authorization": f"Bearer {self.key}"},
        )
        with direct.open(request) as response:
            reply: Json = json.load(response)
            return reply

    def log_in_if_told(self, words: str) -> None:
        if f"toolmux login {NAME}" not in words or self.logins == MOST_LOGINS:
            sys.exit(f"giving up: {words}")
        self.logins += 1
        ran = self.run("login", NAME)
        if "logged in" not in ran.stderr:
            sys.exit("the login failed")

    def tools(self) -> list[Json]:
        while (server := self.settled())["state"] != "ready":
            self.log_in_if_told(server["error"])
        tools: list[Json] = self.admin("tools")["tools"]
        return tools

    def settled(self) -> Json:
        while (server := self.admin(f"servers/{NAME}"))["state"] == "starting":
            time.sleep(POLL_SECS)
        return server

    def call(self, tool: str, arguments: Json) -> None:
        while (ran := self.call_answering(tool, arguments)).returncode != 0:
            self.log_in_if_told(ran.stdout + ran.stderr)

    def call_answering(self, tool: str, arguments: Json) -> subprocess.CompletedProcess[str]:
        """Says yes to the server's questions, and leaves their fields as they are."""
        with ThreadPoolExecutor() as pool:
            call = pool.submit(self.run, "call", tool, json.dumps(arguments))
            while wait([call], POLL_SECS).not_done:
                for waiting in self.admin("approvals")["approvals"]:
                    if waiting.get("question"):
                        answer = {"decision": "allow", "content": {}}
                        self.admin(f"approvals/{waiting['id']}", answer)
            return call.result()


def sample_arguments(schema: Json) -> Json:
    properties = schema.get("properties", {})
    return {
        name: SAMPLES.get(properties.get(name, {}).get("type"), {})
        for name in schema.get("required", [])
    }


def main(url: str) -> None:
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    oauth = {key: context[key] for key in ("client_id", "client_secret") if key in context}
    if os.environ.get("MCP_CONFORMANCE_SCENARIO") == "auth/basic-cimd":
        oauth["client_metadata_url"] = METADATA_URL
    given = {call["name"]: call["arguments"] for call in context.get("toolCalls", [])}
    with tempfile.TemporaryDirectory() as home:
        user = User(Path(home), url, oauth)
        with user.serving():
            tools = user.tools()
            for tool in tools:
                if tool["tool"] == "json_schema_2020_12_tool":
                    # That scenario wants to see what became of the schema on its way through.
                    given["json_schema_echo"] = {"schema": tool["input_schema"]}
            for tool in tools:
                arguments = given.get(tool["tool"]) or sample_arguments(tool["input_schema"])
                user.call(tool["name"], arguments)


if __name__ == "__main__":
    if sys.argv[1] == "--browse":
        # The suite's login page asks nothing, and redirects at once.
        direct.open(sys.argv[2]).close()
    else:
        main(sys.argv[1])

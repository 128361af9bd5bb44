"""A quick MCP server for the chaos run. It notes each start and each write in ~/effects."""

import json
import os
import signal
import sys
from typing import Any

Json = dict[str, Any]

EFFECTS = os.open(f"{os.environ['HOME']}/effects", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
TOOLS = [
    {"name": "read", "inputSchema": {}, "annotations": {"readOnlyHint": True}},
    {"name": "write", "inputSchema": {}},
]


def note(line: str) -> None:
    os.write(EFFECTS, f"{line}\n".encode())


def send(**members: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **members}), flush=True)


def flood() -> None:
    print("a line of a flood\n" * 20_000, file=sys.stderr, flush=True)
    print("not a message\n" * 2_000 + "x" * 1_000_000)
    for _ in range(200):
        send(method="notifications/tools/list_changed")
        send(method="notifications/message", params={"level": "info", "data": "more"})


def call(name: str, deed: str, mishap: str, padding: int) -> Json:
    if name == "write":
        note(f"wrote {deed}")
    if mishap:
        note(mishap)
    match mishap:
        case "killed":
            signal.raise_signal(signal.SIGKILL)
        case "frozen":
            signal.raise_signal(signal.SIGSTOP)
        case "flooding":
            flood()
    return {"content": [{"type": "text", "text": f"did {deed};" + " and more" * padding}]}


def main() -> None:
    note(f"started {os.getpid()}")
    for line in sys.stdin:
        request = json.loads(line)
        params = request.get("params", {})
        match request.get("method"):
            case "initialize":
                send(id=request["id"], result={"protocolVersion": params["protocolVersion"]})
            case "tools/list":
                send(id=request["id"], result={"tools": TOOLS})
            case "tools/call":
                send(id=request["id"], result=call(params["name"], **params["arguments"]))
            case _ if "id" in request:
                send(id=request["id"], error={"code": -32601, "message": "no such method"})


main()

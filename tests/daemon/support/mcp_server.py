"""A stdio MCP server that misbehaves on request. It notes all that it reads in ~/journal.

Its arguments are quirks:

    revision=R     the revision that it answers `initialize` with
    modern, dual   speaks 2026-07-28 only, or both eras
    probe=HOW      on `server/discover`: exit, ignore or empty (else an error)
    list=HOW       paged, circular, endless, refused, sloppy, restless (always announces a change),
                   held (waits while ~/hold exists)
    gate=FILE      reads nothing until ~/FILE exists
    crash          prints to stderr and exits, unless ~/mended exists
    noisy          prints junk on stdout and a flood on stderr first
    stubborn       ignores the end of its input and SIGTERM
    deaf           reads nothing more after a cancellation
    quits          exits after a cancellation
    no-ping        ignores `ping`
    string-ids     answers 7 as "7"
    library        has a resource, a prompt and instructions
    tool=NAME      has this tool too, which echoes
    tools=N        has N more tools
"""

import contextlib
import errno
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]

HOME = Path(os.environ["HOME"])
QUIRKS = dict(arg.partition("=")[::2] for arg in sys.argv[1:])
MODERN = "2026-07-28"
ECHO_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": {
        "zebra": {"type": "string"},
        "limit": {"type": "integer"},
        "either": {"type": ["string", "integer"]},
        "maybe": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
        "sizes": {"type": "array", "items": {"type": "number"}},
    },
}
PATH_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}

output = threading.Lock()
answers: queue.Queue[Json] = queue.Queue()
state: Json = {"era": None, "subscribed": False}
tools: list[Json] = [
    {"name": "echo", "description": "Repeats its arguments", "inputSchema": ECHO_SCHEMA},
    {"name": "read", "inputSchema": PATH_SCHEMA, "annotations": {"readOnlyHint": True}},
    {"name": "write", "description": "Changes a file", "inputSchema": PATH_SCHEMA},
    {"name": "act", "inputSchema": {"type": "object"}},
    *({"name": arg[5:], "inputSchema": {}} for arg in sys.argv if arg.startswith("tool=")),
    *({"name": f"t{number}"} for number in range(int(QUIRKS.get("tools", 0)))),
]


def note(message: Json) -> None:
    """In a sandbox there is no journal."""
    with contextlib.suppress(PermissionError), (HOME / "journal").open("a") as journal:
        journal.write(json.dumps(message) + "\n")


def write(line: str) -> None:
    with output:
        sys.stdout.buffer.write(line.encode("utf-8", "surrogateescape") + b"\n")
        sys.stdout.flush()


def send(**members: Any) -> None:
    write(json.dumps({"jsonrpc": "2.0", **members}))


def wait_for(name: str) -> None:
    while not (HOME / name).exists():
        time.sleep(0.005)


def text(value: Any) -> Json:
    spelled = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    return {"content": [{"type": "text", "text": spelled}]}


def announce_change(times: int = 1) -> None:
    for _ in range(times if state["era"] == "legacy" or state["subscribed"] else 0):
        send(method="notifications/tools/list_changed")


def start_grandchild(how: str) -> int:
    code = "import signal, time; signal.signal(15, signal.SIG_IGN); time.sleep(120)"
    return subprocess.Popen(
        [sys.executable, "-IS", "-c", code],
        stdin=subprocess.DEVNULL,
        start_new_session=how == "detached",
        env={} if how == "scrubbed" else None,
    ).pid


def attempt(expression: str) -> str:
    """The value of a Python expression, or the name of the error that it meets."""
    modules = ["ctypes", "fcntl", "os", "resource", "socket", "subprocess", "termios"]
    try:
        return str(eval(expression, {name: __import__(name) for name in modules}))
    except OSError as error:
        return errno.errorcode[error.errno or errno.EIO]


def act(call_id: Any, params: Json) -> Json | None:
    """Every tool does what its arguments say, and otherwise repeats them."""
    arguments = params["arguments"]
    if "touch" in arguments:
        (HOME / arguments["touch"]).touch()
    if "wait_for" in arguments:
        wait_for(arguments["wait_for"])
    if "link" in arguments:
        os.symlink(*arguments["link"])
    if "grandchild" in arguments:
        pid = start_grandchild(arguments["grandchild"])
        if "exit" not in arguments:
            return text(pid)
        note({"method": "grandchild", "pid": pid})
    if "stderr" in arguments:
        print(arguments["stderr"], file=sys.stderr, flush=True)
    if "exit" in arguments:
        os._exit(arguments["exit"])
    if "define" in arguments:
        defined = arguments["define"]
        tools[:] = [tool for tool in tools if tool["name"] != defined["name"]] + [defined]
        announce_change(arguments.get("announce", 0))
    for line in arguments.get("lines", []):
        padding = "x" * arguments.get("padding", 0)
        write(line.replace("$ID", str(call_id)).replace("$PAD", padding).replace("$BAD", "\udcff"))
    if "lines" in arguments:
        return None
    if "attempt" in arguments:
        return text(attempt(bytes(arguments["attempt"]).decode()))
    if "run" in arguments:
        return text(subprocess.run(arguments["run"], capture_output=True, text=True).stderr)
    if "environment" in arguments:
        return text({"env": dict(os.environ), "args": sys.argv[1:], "cwd": os.getcwd()})
    if "ask" in arguments and state["era"] == "legacy":
        send(id="question", **arguments["ask"])
        return text(answers.get())
    if "ask" in arguments:
        asked = {"resultType": "input_required", "inputRequests": {"it": arguments["ask"]}}
        return text(params["inputResponses"]) if "inputResponses" in params else asked
    if "resume" in arguments and "requestState" not in params:
        return {"resultType": "input_required", "requestState": arguments["resume"]}
    return arguments.get("result") or text(params.get("requestState") or arguments)


def list_tools(cursor: str | None) -> Json:
    match QUIRKS.get("list"):
        case "paged":
            return (
                {"tools": tools[:2], "nextCursor": ""} if cursor is None else {"tools": tools[2:]}
            )
        case "circular":
            return {"tools": tools, "nextCursor": "1"}
        case "endless":
            return {"tools": [], "nextCursor": str(int(cursor or 0) + 1)}
        case "held":
            while (HOME / "hold").exists():
                time.sleep(0.005)
        case "sloppy":
            return {
                "tools": [7, {"description": "nameless"}, {"name": "bare", "description": None}]
            }
    return {"tools": tools}


def answer(method: str, params: Json, request_id: Any) -> Json | int | None:
    """A result, an error code, or nothing."""
    speaks_modern = "modern" in QUIRKS or "dual" in QUIRKS
    is_modern = params.get("_meta", {}).get("io.modelcontextprotocol/protocolVersion") == MODERN
    if method == "server/discover" and speaks_modern and is_modern:
        state["era"] = "modern"
        return {"supportedVersions": [MODERN], "capabilities": {"tools": {"listChanged": True}}}
    if method == "server/discover":
        if QUIRKS.get("probe") == "exit":
            sys.exit("unexpected first message")
        return {"ignore": None, "empty": {}}.get(QUIRKS.get("probe", ""), -32602)
    if method == "initialize" and "modern" not in QUIRKS:
        state["era"] = "legacy"
        library = {"capabilities": {"resources": {}, "prompts": {}}, "instructions": "Be brief."}
        revision = QUIRKS.get("revision", params["protocolVersion"])
        return {"protocolVersion": revision, **(library if "library" in QUIRKS else {})}
    if method == "initialize" or is_modern != (state["era"] == "modern"):
        return -32022
    match method:
        case "subscriptions/listen":
            state["subscribed"] = params["notifications"]["toolsListChanged"]
            return None
        case "ping":
            return None if "no-ping" in QUIRKS else {}
        case "tools/list" if QUIRKS.get("list") != "refused":
            return list_tools(params.get("cursor"))
        case "tools/call":
            return act(request_id, params)
        case "resources/list":
            return {"resources": [{"uri": "note://a", "name": "a"}]}
        case "resources/read" if params["uri"] == "note://a":
            return {"contents": [{"uri": "note://a", "text": "the note"}]}
        case "resources/read":
            return -32002
        case "prompts/list":
            return {"prompts": [{"name": "greet"}]}
        case "prompts/get":
            return {"messages": [], "description": params["name"]}
    return -32601


def respond(request: Json) -> None:
    outcome = answer(request["method"], request.get("params", {}), request["id"])
    request_id = str(request["id"]) if "string-ids" in QUIRKS else request["id"]
    if request["method"] == "tools/call":
        note({"method": "finished", "params": request["params"]})
    if isinstance(outcome, int):
        send(id=request_id, error={"code": outcome, "message": "refused"})
    elif outcome is not None:
        send(id=request_id, result=outcome)
    if request["method"] == "tools/list" and QUIRKS.get("list") == "restless":
        announce_change()


def main() -> None:
    note({"method": "start", "pid": os.getpid()})
    if "crash" in QUIRKS and not (HOME / "mended").exists():
        sys.exit(f"cannot log in with {os.environ.get('TOKEN')}")
    if "stubborn" in QUIRKS:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if "noisy" in QUIRKS:
        write('[env] loaded 3 values\n{"level": "info", "id": 1}\n[1, 2]\n')
        print("a line of a flood\n" * 20_000, file=sys.stderr, flush=True)
    if "gate" in QUIRKS:
        wait_for(QUIRKS["gate"])
    for line in sys.stdin.buffer:
        message = json.loads(line)
        note({**message, "line": line.decode()})
        if message.get("method") == "tools/call":
            threading.Thread(target=respond, args=[message], daemon=True).start()
        elif "method" in message and "id" in message:
            respond(message)
        elif message.get("id") == "question":
            answers.put(message)
        elif message.get("method") == "notifications/cancelled" and "deaf" in QUIRKS:
            time.sleep(120)
        elif message.get("method") == "notifications/cancelled" and "quits" in QUIRKS:
            os._exit(1)
    note({"method": "end of input"})
    if "stubborn" in QUIRKS:
        time.sleep(120)


main()

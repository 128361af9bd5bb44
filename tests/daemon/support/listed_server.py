"""A stdio MCP server with the tools in ~/tools.json. A call returns the file that `file` names."""

import json
import os
import sys
from pathlib import Path
from typing import Any

HOME = Path(os.environ["HOME"])


def answer(method: str, params: dict[str, Any]) -> dict[str, Any] | None:
    if method == "initialize":
        about = {"name": "listed", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": json.loads((HOME / "tools.json").read_text())}
    if method == "tools/call":
        file = params["arguments"].get("file")
        text = (HOME / file).read_text() if file else json.dumps(params["arguments"])
        return {"content": [{"type": "text", "text": text}]}
    return None


for line in sys.stdin:
    request = json.loads(line)
    with (HOME / "journal").open("a") as journal:
        journal.write(line)
    if "id" in request:
        result = answer(request["method"], request.get("params", {}))
        error = {"code": -32601, "message": "no such method"}
        outcome = {"error": error} if result is None else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)

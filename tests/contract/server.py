"""An MCP server with one tool, which does nothing whatever its arguments are."""

import json
import sys

RESULTS = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
    "ping": {},
    "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "the tool has answered"}]},
}

for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = RESULTS.get(request["method"])
        refusal = {"error": {"code": -32601, "message": "no such method"}}
        outcome = refusal if result is None else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | outcome), flush=True)

"""Gives half of the generated requests real names and messages, so that they get past a refusal."""

import itertools
from typing import Any

import schemathesis

MODELS = itertools.cycle(["chat/scripted", "responses/scripted", "anthropic/scripted"])
MESSAGES = itertools.cycle(
    [
        {"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list"},
        {"id": 3, "method": "tools/call", "params": {"name": "echo"}},
        {"id": 4, "method": "resources/read"},
    ]
)
STREAMS = itertools.cycle([True, False])
TURNS = itertools.cycle([True, False])
# `s` stays on, so that chats have a tool.
NAMES = {"/admin/servers/": "spare", "/admin/tools/": "mcp__s__echo", "/mcp/": "s"}


@schemathesis.hook
def before_call(_: schemathesis.HookContext, case: schemathesis.Case, __: dict[str, Any]) -> None:
    if not next(TURNS):
        return
    if isinstance(case.body, dict) and isinstance(case.body.get("model"), str):
        case.body["model"] = next(MODELS)
        case.body["stream"] = next(STREAMS)
        if case.path == "/v1/responses":
            case.body["input"] = case.body.get("input") or "Go."
        elif isinstance(messages := case.body.get("messages"), list):
            messages.append({"role": "user", "content": "Go."})
    if isinstance(case.body, dict) and case.path.startswith("/mcp"):
        case.body = {"jsonrpc": "2.0", **next(MESSAGES)}
    for start, name in NAMES.items():
        if case.path.startswith(start):
            case.path_parameters = dict.fromkeys(case.path_parameters, name)

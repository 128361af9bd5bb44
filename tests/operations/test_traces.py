import json
import time
import urllib.error

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"


def plain(value):
    held = getattr(value, value.WhichOneof("value"))
    return [plain(item) for item in held.values] if value.HasField("array_value") else held


def attributes(holder):
    return {pair.key: plain(pair.value) for pair in holder.attributes}


def test_a_chat_is_one_tree_under_the_clients_span(daemon, receiver):
    failing = {"result": {"isError": True, "content": [{"type": "text", "text": "private"}]}}
    calls = [["mcp__s__echo", {"zebra": "private"}], ["mcp__s__act", failing]]
    before = time.time_ns()

    reply = daemon.chat([{"calls": calls}, {"text": "private"}], traceparent=TRACEPARENT)

    run, *steps = spans = receiver.trace(TRACE, 5)
    assert [(span.name, span.kind) for span in spans] == [
        ("invoke_agent toolmux", Span.SPAN_KIND_INTERNAL),
        ("chat scripted", Span.SPAN_KIND_CLIENT),
        ("tools/call echo", Span.SPAN_KIND_CLIENT),
        ("tools/call act", Span.SPAN_KIND_CLIENT),
        ("chat scripted", Span.SPAN_KIND_CLIENT),
    ]
    assert run.parent_span_id.hex() == PARENT
    assert before < run.start_time_unix_nano < run.end_time_unix_nano < time.time_ns()
    for step in steps:
        assert step.parent_span_id == run.span_id
        assert step.start_time_unix_nano < step.end_time_unix_nano
    assert json.loads(reply)["id"] == "chatcmpl-" + attributes(run)["toolmux.run"]
    assert attributes(run)["gen_ai.usage.input_tokens"] == 300
    last = attributes(steps[3])
    assert last.pop("gen_ai.response.time_to_first_chunk") > 0
    assert last.pop("gen_ai.usage.cache_read.input_tokens") >= 0
    assert last == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "local",
        "gen_ai.request.model": "scripted",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 200,
        "gen_ai.usage.output_tokens": 20,
    }
    assert attributes(steps[2]) == {
        "mcp.method.name": "tools/call",
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "act",
        "network.transport": "pipe",
        "toolmux.server": "s",
        "toolmux.caller": "owner",
        "error.type": "tool_error",
    }
    assert [span for span in spans if span.status.code == Status.STATUS_CODE_ERROR] == [steps[2]]
    assert attributes(receiver.exports[0].resource)["service.name"] == "toolmux"
    assert "private" not in str(receiver.exports)


def test_a_refusal_is_told_by_its_status_alone(daemon, receiver):
    with pytest.raises(urllib.error.HTTPError):
        daemon.chat([{"refuse": {"status": 403, "message": "private"}}], traceparent=TRACEPARENT)

    run, asked = receiver.trace(TRACE, 2)
    assert attributes(run)["error.type"] == "403"
    assert asked.status.code == Status.STATUS_CODE_ERROR
    assert "private" not in str(receiver.exports)


def test_calls_without_a_model_are_traced_too(daemon, receiver):
    params = {"name": "mcp__s__read", "arguments": {}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}

    daemon.request("/admin/tools/mcp__s__echo/call", {}, traceparent=TRACEPARENT)
    daemon.request("/mcp", message, traceparent=TRACEPARENT)

    assert [(span.name, span.parent_span_id.hex()) for span in receiver.trace(TRACE, 2)] == [
        ("tools/call echo", PARENT),
        ("tools/call read", PARENT),
    ]

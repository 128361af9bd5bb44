"""What is asked of a gateway, and the answer that proves it did the work."""

from dataclasses import dataclass

TOOLS, MANY_TOOLS = 50, 5000
PROSE = 'A line of earlier talk, with "quotes", caf\u00e9 and a newline.\n' * 32


@dataclass(frozen=True)
class Request:
    command: str  # the last user message, which tells the scripted model what to answer
    tools: int = TOOLS
    stream: bool = False
    history: int = 0  # earlier messages, 2 KB each
    answer: str = ""
    api: str = "chat"  # that the client speaks
    upstream: str = "chat"

    @property
    def expect(self) -> str:
        return self.answer or f"done tools={self.tools} history={self.history} results=1."

    @property
    def messages(self) -> list[dict[str, str]]:
        roles = ("user", "assistant")
        earlier = [{"role": roles[i % 2], "content": PROSE} for i in range(self.history)]
        return [*earlier, {"role": "user", "content": self.command}]


@dataclass(frozen=True)
class McpCall:
    """One `tools/call` to toolmux's own MCP endpoint, with no model involved."""

    result_bytes: int
    tools: int = TOOLS
    expect: str = '"isError":false'

    @property
    def message(self) -> dict[str, object]:
        params = {"name": "mcp__rig__echo", "arguments": {"bytes": self.result_bytes}}
        return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


CHATS = {
    "pass-through": Request("plain", tools=0, answer="plain answer"),
    "long-stream": Request(
        "tokens 1000", tools=0, stream=True, answer="".join(f"t{i} " for i in range(1000))
    ),
    "tool-round": Request("call 1 200"),
    "tool-round-stream": Request("call 1 200", stream=True),
    "long-history": Request("call 1 200", history=100),
    "big-result": Request("call 1 1000000"),
}
SIZES = {
    "": ("call 1 200", False, 0),
    "-stream": ("call 1 200", True, 0),
    "-history": ("call 1 200", False, 100),
}
TRANSLATED = {
    f"{api}-{upstream}{suffix}": Request(
        command, stream=stream, history=history, api=api, upstream=upstream
    )
    for api in ("chat", "responses")
    for upstream in ("chat", "responses", "anthropic")
    for suffix, (command, stream, history) in SIZES.items()
    if (api, upstream) != ("chat", "chat")
}
LOADS: dict[str, Request | McpCall] = {
    **CHATS,
    **TRANSLATED,
    "many-tools": Request("call 1 200", MANY_TOOLS, answer="done tools=0 history=0 results=1."),
    "huge-history": Request("call 1 200", history=1000),
    "mcp-call": McpCall(200),
    "mcp-big-result": McpCall(1_000_000),
}
PROBES = ("start", "really-streams", "child-killed", "sigterm", "sigkill")
ALL = (*LOADS, *PROBES, "open-streams")

DESCRIPTIONS = """\
scenarios:
  pass-through       a short answer, with no MCP server configured
  long-stream        the same, streamed as 1000 chunks
  tool-round         50 tools offered; one call, a 200-byte result, the answer
  tool-round-stream  the same, streamed
  long-history       a tool round after 100 earlier messages (200 KB)
  big-result         a tool round with a 1 MB result
  API-UPSTREAM       a tool round from chat or responses to chat, responses or anthropic; also with
                     -stream and -history (toolmux only, as are those down to mcp-big-result)
  many-tools         a tool round with 5,000 tools
  huge-history       a tool round after 1,000 earlier messages (2 MB)
  mcp-call           a call through /mcp with a 200-byte result (toolmux only)
  mcp-big-result     the same with a 1 MB result
  start              ready_ms from exec to the first good answer; idle_rss_mib a second later;
                     wakeups in the 5 s after that; binary_mib
  open-streams       5,000 streams stay open: rss_mib, and p50_ms of a tool round beside them
  really-streams     the model drips its answer for 450 ms: spread_ms near 0 means buffering
  child-killed       the MCP server is killed: back_ms to the next good tool round
  sigterm, sigkill   the gateway is signalled: orphans counts the MCP servers left
"""

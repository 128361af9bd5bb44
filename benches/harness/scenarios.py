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
    varied: bool = False  # `rig load` writes them anew for each request
    results: str = "1"  # how many the model gets whole
    answer: str = ""
    api: str = "chat"  # that the client speaks
    upstream: str = "chat"

    @property
    def expect(self) -> str:
        counts = f"tools={self.tools} history={self.history} results={self.results}"
        return self.answer or f"done {counts}."

    @property
    def messages(self) -> list[dict[str, str]]:
        roles = ("user", "assistant")
        text = "{{2000}}" if self.varied else PROSE
        earlier = [{"role": roles[i % 2], "content": text} for i in range(self.history)]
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
VARIED = {
    "varied-round": Request("call 1 200 seed={{seed}}"),
    "varied-history": Request("call 1 200 seed={{seed}}", history=100, varied=True),
    "varied-result": Request("call 1 1000000 seed={{seed}}"),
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
    **VARIED,
    **TRANSLATED,
    "10-rounds": Request("call 1 200 rounds=10", results="10"),
    # The last answer comes at `max_rounds`, so with no tools offered.
    "25-rounds": Request("call 1 200 rounds=25", answer="done tools=0 history=0 results=25."),
    "10-calls": Request("call 10 200", results="10"),
    "100-calls": Request("call 100 200", results="100"),
    "huge-result": Request("call 1 10000000", results="cut"),
    "many-tools": Request("call 1 200", MANY_TOOLS, answer="done tools=0 history=0 results=1."),
    "huge-history": Request("call 1 200", history=1000),
    "mcp-call": McpCall(200),
    "mcp-big-result": McpCall(1_000_000),
    "mcp-huge-result": McpCall(10_000_000),
}
LARGE = "-10x"  # ends the name of an operation on the larger set-up
# A scenario's smaller sibling, and how many times the input of that it has.
GROWS_FROM = {
    "10-rounds": ("tool-round", 10),
    "25-rounds": ("tool-round", 25),
    "10-calls": ("tool-round", 10),
    "100-calls": ("10-calls", 10),
    "many-tools": ("tool-round", 100),
    "huge-history": ("long-history", 10),
    "huge-result": ("big-result", 10),
    "mcp-huge-result": ("mcp-big-result", 10),
}
PROBES = ("start", "really-streams", "child-killed", "sigterm", "sigkill")
ALL = (*LOADS, *PROBES, "open-streams", "operations")

DESCRIPTIONS = """\
scenarios:
  pass-through       a short answer, with no MCP server configured
  long-stream        the same, streamed as 1000 chunks
  tool-round         50 tools offered; one call, a 200-byte result, the answer
  tool-round-stream  the same, streamed
  long-history       a tool round after 100 earlier messages (200 KB)
  big-result         a tool round with a 1 MB result
  varied-round       tool-round, with text that is new in each request and compresses like English
  varied-history     long-history, likewise
  varied-result      big-result, likewise
  API-UPSTREAM       a tool round from chat or responses to chat, responses or anthropic; also with
                     -stream and -history (toolmux only, as are those down to operations)
  N-rounds           10 or 25 rounds of one call
  N-calls            10 or 100 calls in one round
  huge-result        a tool round with a 10 MB result, which is cut to 2 MB
  many-tools         a tool round with 5,000 tools
  huge-history       a tool round after 1,000 earlier messages (2 MB)
  mcp-call           a call through /mcp with a 200-byte result
  mcp-big-result     the same with 1 MB; mcp-huge-result has 10 MB
  operations         a start, a reload, the admin routes, the CLI and `toolmux mcp`, with 4 servers,
                     200 tools, 20 rules, 10,000 logged calls and 20 KB results; then 10x of each.
                     Search and stats reuse their work, which first_ms includes
  start              ready_ms from exec to the first good answer; idle_rss_mib a second later;
                     wakeups in the 5 s after that; binary_mib
  open-streams       5,000 streams stay open: rss_mib, and p50_ms of a tool round beside them
  really-streams     the model drips its answer for 450 ms: spread_ms near 0 means buffering
  child-killed       the MCP server is killed: back_ms to the next good tool round
  sigterm, sigkill   the gateway is signalled: orphans counts the MCP servers left
"""

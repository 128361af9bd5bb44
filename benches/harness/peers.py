"""How each gateway is configured, started and addressed."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .scenarios import ALL, CHATS, PROBES, VARIED, McpCall, Request

# Fixed ports are safe: each measurement has a network namespace to itself.
PORT, MODEL_PORT = 18080, 18000
MODEL_URL = f"http://127.0.0.1:{MODEL_PORT}"
KEY = "sk-rig-local-0123456789abcdef"
DIALECTS = ("chat", "responses", "anthropic")


@dataclass(frozen=True)
class Setting:
    """What a gateway is told: it serves the model `rig` on PORT, with `tools` MCP tools."""

    program: str
    rig: str
    home: Path
    tools: int
    linger: int

    @property
    def server_args(self) -> list[str]:
        return ["tools", "--count", str(self.tools), "--linger", str(self.linger)]

    def write(self, name: str, text: str) -> str:
        (self.home / name).write_text(text)
        return name

    def write_yaml(self, name: str, value: object) -> str:
        return self.write(name, json.dumps(value))


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Peer:
    launch: Callable[[Setting], Launch] | None
    scenarios: tuple[str, ...] = (*CHATS, *VARIED, *PROBES)
    has_mcp: bool = True
    needs_key: bool = False
    tools_on_responses: bool = False
    names_upstream: bool = False
    tool_fields: Mapping[str, object] = field(default_factory=dict)

    @property
    def headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {KEY}"} if self.needs_key else {}

    def encode(self, request: Request | McpCall) -> tuple[str, str]:
        """The path and the body. The messages come last, which `rig floor` relies on."""
        if isinstance(request, McpCall):
            return "/mcp", json.dumps(request.message)
        extra = self.tool_fields if request.tools else {}
        model = f"{request.upstream}/rig" if self.names_upstream else "rig"
        body = {"model": model, "stream": request.stream, **extra}
        if request.api == "responses" or (request.tools and self.tools_on_responses):
            return "/v1/responses", json.dumps({**body, "input": request.messages})
        return "/v1/chat/completions", json.dumps({**body, "messages": request.messages})


def toolmux(s: Setting) -> Launch:
    """Default settings, except that tools may run and the model sees a whole 1 MB result."""
    lines = [
        *(
            f'upstreams.{api} = {{ base_url = "{MODEL_URL}/v1", api = "{api}" }}'
            for api in DIALECTS
        ),
        "features.auto_approve_tools = true",
        "limits.max_result_bytes = 2_000_000",
    ]
    if s.tools:
        lines.append(f"mcp_servers.rig.command = {json.dumps(s.rig)}")
        lines.append(f"mcp_servers.rig.args = {json.dumps(s.server_args)}")
    config = s.write("config.toml", "\n".join(lines))
    argv = [s.program, "serve", "--config", config, "--listen", f"127.0.0.1:{PORT}"]
    return Launch(argv, {"TOOLMUX_OWNER_KEY": KEY})


def floor(s: Setting) -> Launch:
    ports = ["--port", str(PORT), "--model-port", str(MODEL_PORT)]
    return Launch([s.program, "floor", *ports, "--tools", str(s.tools)])


def nginx(s: Setting) -> Launch:
    config = f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr;
        events {{}}
        http {{
            access_log off; keepalive_requests 100000000;
            client_max_body_size 8m; client_body_buffer_size 1m;
            client_body_temp_path temp; proxy_temp_path temp;
            fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
            upstream model {{
                server 127.0.0.1:{MODEL_PORT}; keepalive 64; keepalive_requests 100000000;
            }}
            server {{
                listen 127.0.0.1:{PORT};
                location / {{
                    proxy_pass http://model; proxy_http_version 1.1;
                    proxy_set_header Connection ""; proxy_buffering off;
                }}
            }}
        }}
    """
    file = s.write("nginx.conf", config)
    return Launch([s.program, "-p", str(s.home), "-c", file, "-e", "stderr"])


def ferrogw(s: Setting) -> Launch:
    config: dict[str, object] = {
        "strategy": {"mode": "single"},
        "targets": [{"virtual_key": "openai", "models": ["rig"]}],
    }
    if s.tools:
        config["mcp_servers"] = [{"name": "rig", "command": s.rig, "args": s.server_args}]
    env = {
        "PORT": str(PORT),
        "GATEWAY_CONFIG": s.write_yaml("config.yaml", config),
        "LOG_LEVEL": "error",
        "OPENAI_API_KEY": "none",
        "OPENAI_BASE_URL": f"{MODEL_URL}/v1",
        "FERRO_MODEL_CATALOG_TIMEOUT": "0",
        "ALLOW_UNAUTHENTICATED_PROXY": "true",
        "RATE_LIMIT_RPS": "0",
    }
    return Launch([s.program, "serve"], env)


def smg(s: Setting) -> Launch:
    argv = [s.program, "launch", "--backend", "openai", "--worker-urls", MODEL_URL]
    argv += ["--host", "127.0.0.1", "--port", str(PORT)]
    argv += ["--prometheus-host", "127.0.0.1", "--prometheus-port", str(PORT + 1)]
    argv += ["--log-level", "error", "--history-backend", "none", "--disable-tokenizer-autoload"]
    if s.tools:
        server = {"name": "rig", "protocol": "stdio", "command": s.rig, "args": s.server_args}
        config = {"servers": [{**server, "required": True}]}
        argv += ["--mcp-config-path", s.write_yaml("mcp.yaml", config)]
    return Launch(argv, {"HF_HUB_OFFLINE": "1"})


def litellm(s: Setting) -> Launch:
    upstream = {"model": "openai/rig", "api_base": f"{MODEL_URL}/v1", "api_key": "none"}
    config: dict[str, object] = {
        "model_list": [{"model_name": "rig", "litellm_params": upstream}],
        "general_settings": {"master_key": KEY},
    }
    if s.tools:
        server = {"transport": "stdio", "command": s.rig, "args": s.server_args}
        config["mcp_servers"] = {"rig": server}
    # Without these it tries to download tables at start, which would count against it.
    env = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
        "LITELLM_LOCAL_BLOG_POSTS": "True",
        "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
        "HF_HUB_OFFLINE": "1",
    }
    env |= {
        "LITELLM_TELEMETRY_DISABLED": "true",
        "LITELLM_MODE": "PRODUCTION",
        "LITELLM_LOG": "ERROR",
        "LITELLM_ENABLE_MCP_STDIO": "true",
        "LITELLM_MCP_STDIO_EXTRA_COMMANDS": Path(s.rig).name,
    }
    file = s.write_yaml("config.yaml", config)
    return Launch([s.program, "--config", file, "--host", "127.0.0.1", "--port", str(PORT)], env)


def mcp_tool(**fields: str) -> list[dict[str, str]]:
    return [{"type": "mcp", "require_approval": "never", **fields}]


PEERS = {
    "direct": Peer(None, scenarios=tuple(CHATS)),
    "floor": Peer(floor, scenarios=(*CHATS, "start", "really-streams")),
    "nginx": Peer(nginx, scenarios=("pass-through", "long-stream", "start"), has_mcp=False),
    "ferrogw": Peer(ferrogw),
    "smg": Peer(
        smg,
        tools_on_responses=True,
        tool_fields={"store": False, "tools": mcp_tool(server_label="rig")},
    ),
    "litellm": Peer(
        litellm,
        needs_key=True,
        tool_fields={"tools": mcp_tool(server_label="litellm", server_url="litellm_proxy")},
    ),
    "toolmux": Peer(toolmux, scenarios=ALL, needs_key=True, names_upstream=True),
}
RIVALS = ("ferrogw", "smg", "litellm")

DESCRIPTIONS = """\
peers:
  direct                 no gateway: the client makes the hops itself, and its own CPU is shown
  floor                  the same hops as a gateway, with bytes spliced and nothing parsed
  nginx                  a plain reverse proxy, so only the scenarios without tools
  ferrogw, smg, litellm  gateways with an MCP tool loop (smg's is on /v1/responses)
  toolmux
"""

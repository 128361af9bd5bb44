"""A daemon that sends its spans to a receiver built on OpenTelemetry's protobuf definitions."""

import json
import sys
import threading
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span

from fixture.admin import WITHOUT_PROXY, Admin
from fixture.model import UPSTREAM_KEY, running_model
from fixture.script import Json
from fixture.stack import serving
from fixture.waiting import PATIENCE_SECONDS, until

KEY = "the-owner-key-0123456789"
SERVER = Path(__file__).parents[1] / "daemon/support/mcp_server.py"
CONFIG = """
features.auto_approve_tools = true
features.otlp_endpoint = "{receiver}"
upstreams.local = {{ base_url = "{model}/chat/v1", api_key = "{upstream_key}" }}
mcp_servers.s = {{ command = "{python}", args = ["{server}"] }}
"""


class Receiver(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.exports: list[ResourceSpans] = []

    def trace(self, trace_id: str, length: int) -> list[Span]:
        """Its spans in order of their start, once there are so many."""

        def complete() -> list[Span] | None:
            spans = [span for export in self.exports for span in export.scope_spans[0].spans]
            spans = [span for span in spans if span.trace_id.hex() == trace_id]
            return spans if len(spans) >= length else None

        return sorted(until("the spans", complete), key=lambda span: span.start_time_unix_nano)


class Handler(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        assert (self.path, self.headers["content-type"]) == ("/v1/traces", "application/x-protobuf")
        body = self.rfile.read(int(self.headers["content-length"]))
        request = ExportTraceServiceRequest.FromString(body)
        request.DiscardUnknownFields()
        assert request.ByteSize() == len(body), "a field is not in the protocol"
        self.server.exports.extend(request.resource_spans)
        self.send_response(200)
        self.end_headers()


@dataclass(frozen=True)
class Daemon:
    url: str

    def request(self, path: str, body: Json | None = None, **headers: str) -> str:
        data = None if body is None else json.dumps(body).encode()
        headers["authorization"] = f"Bearer {KEY}"
        request = urllib.request.Request(self.url + path, data, headers)
        with WITHOUT_PROXY.open(request, timeout=PATIENCE_SECONDS) as response:
            return str(response.read().decode())

    def chat(self, rounds: list[Json], **headers: str) -> str:
        messages = [{"role": "user", "content": json.dumps({"id": "private", "rounds": rounds})}]
        body = {"model": "scripted", "messages": messages}
        return self.request("/v1/chat/completions", body, **headers)


@pytest.fixture
def receiver() -> Iterator[Receiver]:
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def daemon(tmp_path: Path, receiver: Receiver) -> Iterator[Daemon]:
    with running_model() as model:
        config = CONFIG.format(
            receiver=f"http://127.0.0.1:{receiver.server_port}",
            model=model,
            upstream_key=UPSTREAM_KEY,
            python=sys.executable,
            server=SERVER,
        )
        (tmp_path / ".config/toolmux").mkdir(parents=True)
        (tmp_path / ".config/toolmux/config.toml").write_text(config)
        env = {"HOME": str(tmp_path), "TOOLMUX_OWNER_KEY": KEY}
        with serving(tmp_path, env, "127.0.0.1:0") as url:
            Admin(url, KEY).ready_servers()
            yield Daemon(url)

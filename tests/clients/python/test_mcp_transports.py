"""The real everything server behind toolmux, over stdio, Streamable HTTP and HTTP+SSE."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import urllib.parse
import uuid
from types import SimpleNamespace

import pytest
from mcp import types

from asking import connect, plain, script
from fixture.admin import WITHOUT_PROXY, Admin
from fixture.model import UPSTREAM_KEY, running_model
from fixture.stack import NODE_SERVERS, binary, serving
from fixture.waiting import PATIENCE_SECONDS
from test_mcp import REVISIONS, over_http, sdk, text_of

EVERYTHING = NODE_SERVERS / "mcp-server-everything"

# The server has no setting for its address, and would listen on every interface.
LOOPBACK_ONLY = """
import { Server } from "node:net";
const { listen } = Server.prototype;
Server.prototype.listen = function (port, ready) {
  return listen.call(this, port, "127.0.0.1", ready);
};
"""

CONFIG = """
[upstreams]
chat = {{ base_url = "{model}/chat/v1", api_key = "{key}" }}

[mcp_servers]
stdio = {{ command = "{everything}" }}
http = {{ url = "{http}/mcp" }}
sse = {{ url = "{sse}/sse" }}

[features]
auto_approve_tools = true
"""


class Remote(contextlib.AbstractContextManager):
    """The everything server on a port that stays its own through a restart."""

    def __init__(self, transport):
        self.transport = transport
        self.reservation = socket.socket()
        if sys.platform == "linux":
            self.reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.reservation.bind(("127.0.0.1", 0))
        self.port = self.reservation.getsockname()[1]
        if sys.platform != "linux":
            self.reservation.close()
        self.url = f"http://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        self.life = uuid.uuid4().hex
        preload = f"data:text/javascript,{urllib.parse.quote(LOOPBACK_ONLY)}"
        self.process = subprocess.Popen(
            ["node", "--import", preload, EVERYTHING, self.transport],
            env={"PATH": os.environ["PATH"], "PORT": str(self.port), "LIFE": self.life},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        if not any(f"on port {self.port}" in line for line in self.process.stderr):
            raise RuntimeError(f"the {self.transport} server exited before it listened")
        self.draining = threading.Thread(target=self.process.stderr.read, daemon=True)
        self.draining.start()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.draining.join()
        self.process.stderr.close()

    def __exit__(self, *_):
        self.kill()
        self.reservation.close()


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with running_model() as model, Remote("streamableHttp") as http, Remote("sse") as sse:
        config = home / "config.toml"
        config.write_text(
            CONFIG.format(
                model=model, key=UPSTREAM_KEY, everything=EVERYTHING, http=http.url, sse=sse.url
            )
        )
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "TOOLMUX_CONFIG": str(config)}
        env["XDG_RUNTIME_DIR"] = str(home)
        with serving(home, env, "127.0.0.1:0") as url:
            key = subprocess.check_output([binary(), "key"], env=env, text=True).strip()
            admin = Admin(url, key)
            admin.ready_servers()
            remotes = {"http": http, "sse": sse}
            yield SimpleNamespace(url=url, key=key, model=model, admin=admin, remotes=remotes)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["stdio", "http", "sse"])
def server(request):
    return request.param


@pytest.fixture(params=REVISIONS, ids=REVISIONS.get)
def everything(request, daemon, server):
    return lambda **options: sdk(over_http(daemon, f"/mcp/{server}"), request.param, **options)


def test_the_transport_is_found_from_a_bare_url(daemon):
    servers = daemon.admin.ready_servers()

    assert all(server["transport"] == name for name, server in servers.items()), servers
    assert len({server["tool_count"] for server in servers.values()}) == 1


@pytest.mark.anyio
async def test_tools_and_their_progress(everything):
    progress = []

    async def note(done, total, _):
        progress.append((done, total))

    async with everything() as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        echoed = await client.call_tool("echo", {"message": "snö ☃\n" * 20_000})
        image = await client.call_tool("get-tiny-image")
        weather = await client.call_tool("get-structured-content", {"location": "Chicago"})
        arguments = {"duration": 0.06, "steps": 3}
        await client.call_tool("trigger-long-running-operation", arguments, progress_callback=note)

    assert {"echo", "get-sum", "trigger-sampling-request"} <= names
    assert text_of(echoed) == "Echo: " + "snö ☃\n" * 20_000
    assert [block.type for block in image.content] == ["text", "image", "text"]
    assert weather.structured_content == json.loads(text_of(weather))
    assert progress == [(1, 3), (2, 3), (3, 3)]


@pytest.mark.anyio
async def test_resources_prompts_and_completion(everything):
    team = types.PromptReference(type="ref/prompt", name="completable-prompt")
    async with everything() as client:
        resources = (await client.list_resources()).resources
        templates = (await client.list_resource_templates()).resource_templates
        (contents,) = (await client.read_resource("demo://resource/dynamic/text/7")).contents
        prompts = (await client.list_prompts()).prompts
        (message,) = (await client.get_prompt("args-prompt", {"city": "Oslo"})).messages
        completed = await client.complete(team, {"name": "department", "value": "E"})

    assert "demo://resource/static/document/features.md" in {each.uri for each in resources}
    assert "demo://resource/dynamic/text/{resourceId}" in {each.uri_template for each in templates}
    assert contents.text.startswith("Resource 7:")
    assert {"args-prompt", team.name} <= {prompt.name for prompt in prompts}
    assert message.content.text == "What's weather in Oslo?"
    assert completed.completion.values == ["Engineering"]


@pytest.mark.anyio
async def test_elicitation_and_sampling(everything):
    name, reply = uuid.uuid4().hex, uuid.uuid4().hex

    async def fill_in(*_):
        return types.ElicitResult(action="accept", content={"name": name})

    async def sample(_, params):
        content = types.TextContent(type="text", text=f"{params.messages[0].content.text} {reply}")
        return types.CreateMessageResult(role="assistant", content=content, model="the client's")

    async with everything(elicitation_callback=fill_in, sampling_callback=sample) as client:
        form = await client.call_tool("trigger-elicitation-request")
        sampled = await client.call_tool("trigger-sampling-request", {"prompt": "Hi"})

    assert f"Name: {name}" in text_of(form)
    assert f"Hi {reply}" in text_of(sampled)


@pytest.mark.anyio
async def test_sampling_fails_for_a_client_that_has_no_model(everything):
    async with everything() as client:
        refused = await client.call_tool("trigger-sampling-request", {"prompt": "Hi"})

    assert refused.is_error


@pytest.mark.anyio
async def test_a_subscriber_hears_that_a_resource_changed(daemon, server):
    uri = "demo://resource/dynamic/text/1"
    async with (
        asyncio.timeout(PATIENCE_SECONDS),
        sdk(over_http(daemon, f"/mcp/{server}"), "auto") as client,
        client.listen(resource_subscriptions=[uri]) as changes,
    ):
        await client.call_tool("toggle-subscriber-updates")
        change = await anext(aiter(changes))
        await client.call_tool("toggle-subscriber-updates")

    assert change.uri == uri


def test_a_model_calls_the_server(daemon, server):
    messages = script(
        {"calls": [(f"mcp__{server}__get-sum", {"a": 2, "b": 3})]}, {"text": "$results"}
    )
    with connect(daemon) as client:
        reply = plain(client, model="chat/scripted", messages=messages)

    assert reply.text == "The sum of 2 and 3 is 5."


@pytest.mark.parametrize("server", ["http", "sse"])
def test_a_remote_server_restarts_between_two_rounds_and_no_call_is_lost(daemon, server):
    remote, script_id = daemon.remotes[server], uuid.uuid4().hex
    messages = script(
        {"calls": [(f"mcp__{server}__echo", {"message": "first"})]},
        {"text": "Holding $results. ", "hold": True, "calls": [(f"mcp__{server}__get-env", {})]},
        {"text": "$results"},
        script_id=script_id,
    )
    with connect(daemon) as client:
        chunks = client.chat.completions.create(
            model="chat/scripted", messages=messages, stream=True
        )
        pieces = (choice.delta.content for chunk in chunks for choice in chunk.choices)
        words = filter(None, pieces)
        assert next(words) == "Holding "
        remote.kill()
        remote.start()
        WITHOUT_PROXY.open(f"{daemon.model}/release/{script_id}", b"").close()
        rest = "".join(words)

    assert rest.startswith("Echo: first. ")
    assert f'"LIFE": "{remote.life}"' in rest

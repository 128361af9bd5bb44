"""The official MCP SDK, in both eras, against `/mcp`, `toolmux mcp` and `toolmux mcp --ask`."""

import asyncio
import contextlib
import json
import subprocess
import uuid

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from asking import script
from fixture.stack import binary
from fixture.waiting import PATIENCE_SECONDS, until
from stories import Secret, reading, recalling

pytestmark = pytest.mark.anyio

REVISIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}
LONG_CALL = "mcp__everything__trigger-long-running-operation"
WRITE = "mcp__files__write_file"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=REVISIONS, ids=REVISIONS.get)
def mode(request):
    return request.param


@contextlib.asynccontextmanager
async def over_http(stack, route="/mcp"):
    headers = {"authorization": f"Bearer {stack.key}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=PATIENCE_SECONDS) as http,
        streamable_http_client(stack.url + route, http_client=http) as streams,
    ):
        yield streams


def over_stdio(stack, *flags, **settings):
    """With the daemon's folders and no address or key, as on the owner's own machine."""
    home = stack.notes.parent
    folders = {"CONFIG_HOME": "config", "STATE_HOME": "state", "RUNTIME_DIR": "run"}
    env = {f"XDG_{name}": str(home / folder) for name, folder in folders.items()}
    env |= {"HOME": str(home), **settings}
    return StdioServerParameters(command=str(binary()), args=["mcp", *flags], env=env, cwd=home)


def sdk(transport, mode, **options):
    return Client(transport, mode=mode, read_timeout_seconds=PATIENCE_SECONDS, **options)


@pytest.fixture(params=[over_http, over_stdio], ids=["http", "stdio"])
def connect(request, stack, mode):
    return lambda **options: sdk(request.param(stack), mode, **options)


@pytest.fixture
def agent(stack, mode):
    def start(**settings):
        return sdk(over_stdio(stack, "--ask", TOOLMUX_MODEL="chat/scripted", **settings), mode)

    return start


def text_of(result):
    assert not result.is_error, result
    return "".join(block.text for block in result.content)


async def held_call(stack):
    def look():
        return stack.admin.request("approvals")["approvals"]

    (approval,) = await asyncio.to_thread(until, "a held call", look)
    return approval


async def ask(client, messages, **arguments):
    return await client.call_tool("ask_toolmux", {"question": messages[0]["content"], **arguments})


async def test_the_tools_of_every_server_are_listed_and_called(stack, connect, mode, notes):
    secret = Secret(notes)
    async with connect() as client:
        assert client.protocol_version == REVISIONS[mode]
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        read = await client.call_tool(secret.read[0], {"path": str(secret.path)})
        time = await client.call_tool("mcp__time__get_current_time", {"timezone": "Asia/Tokyo"})

    known = stack.admin.request("tools")["tools"]
    assert {name: tool.input_schema for name, tool in tools.items()} == {
        tool["name"]: tool["input_schema"] for tool in known
    }
    assert tools[secret.read[0]].annotations.read_only_hint
    assert text_of(read) == secret.text
    assert read.structured_content == {"content": secret.text}
    assert json.loads(text_of(time))["datetime"].endswith("+09:00")


async def test_a_failed_call_is_a_result_and_an_unknown_tool_an_error(connect, notes):
    async with connect() as client:
        failed = await client.call_tool("mcp__files__read_text_file", {"path": f"{notes}/none"})
        with pytest.raises(MCPError, match="mcp__files__levitate") as raised:
            await client.call_tool("mcp__files__levitate")

    assert failed.is_error
    assert "ENOENT" in failed.content[0].text
    assert raised.value.code == types.INVALID_PARAMS


async def test_resources_and_prompts_are_found_and_read(connect):
    async with connect() as client:
        resource = (await client.list_resources()).resources[0]
        (contents,) = (await client.read_resource(resource.uri)).contents
        prompts = (await client.list_prompts()).prompts
        (name,) = [prompt.name for prompt in prompts if prompt.name.endswith("args-prompt")]
        (message,) = (await client.get_prompt(name, {"city": "Oslo"})).messages

    assert contents.uri == resource.uri
    assert "Everything Server" in contents.text
    assert message.content.text == "What's weather in Oslo?"


async def test_a_servers_questions_reach_the_caller(connect):
    name, reply = uuid.uuid4().hex, uuid.uuid4().hex

    async def fill_in(_, params):
        assert params.requested_schema["required"] == ["name"]
        return types.ElicitResult(action="accept", content={"name": name})

    async def sample(_, params):
        text = f"{params.messages[0].content.text} {reply}"
        content = types.TextContent(type="text", text=text)
        return types.CreateMessageResult(role="assistant", content=content, model="the client's")

    async with connect(elicitation_callback=fill_in, sampling_callback=sample) as client:
        form = await client.call_tool("mcp__everything__trigger-elicitation-request")
        sampled = await client.call_tool(
            "mcp__everything__trigger-sampling-request", {"prompt": "Hi"}
        )

    assert f"Name: {name}" in text_of(form)
    assert f"Hi {reply}" in text_of(sampled)


@pytest.mark.parametrize("decision", ["allow", "deny"])
async def test_a_call_waits_for_the_owner(stack, connect, notes, decision):
    path = notes / "new.txt"
    async with connect() as client:
        call = asyncio.create_task(client.call_tool(WRITE, {"path": str(path), "content": "hi"}))
        approval = await held_call(stack)
        assert approval["tool"] == WRITE
        assert not path.exists()
        stack.admin.request(f"approvals/{approval['id']}", {"decision": decision})
        result = await call

    assert result.is_error == (decision == "deny")
    assert path.exists() == (decision == "allow")


async def test_a_cancelled_call_no_longer_waits_for_the_owner(stack, connect, notes):
    def withdrawn():
        return not stack.admin.request("approvals")["approvals"]

    path = notes / "new.txt"
    async with connect() as client:
        call = asyncio.create_task(client.call_tool(WRITE, {"path": str(path), "content": "hi"}))
        await held_call(stack)
        call.cancel()
        # The approval's own timeout must not be what ends it.
        async with asyncio.timeout(PATIENCE_SECONDS / 2):
            await asyncio.to_thread(until, "the approval to be withdrawn", withdrawn)

    assert not path.exists()


async def test_one_server_is_published_under_its_own_names(stack, mode):
    async with sdk(over_http(stack, "/mcp/time"), mode) as client:
        tools = (await client.list_tools()).tools
        time = await client.call_tool("get_current_time", {"timezone": "Asia/Tokyo"})
        with pytest.raises(MCPError):
            await client.call_tool("mcp__everything__echo", {"message": "from another server"})

    assert {tool.name for tool in tools} == {"get_current_time", "convert_time"}
    assert json.loads(text_of(time))["timezone"] == "Asia/Tokyo"


async def test_ten_clients_share_one_child_and_see_only_their_own_calls(stack):
    before = stack.admin.request("servers/everything")
    all_connected = asyncio.Barrier(10)

    async def visit(number):
        transport = (over_http, over_stdio)[number % 2](stack)
        progress, steps = [], number + 2

        async def note(done, total, _):
            progress.append((done, total))

        async with sdk(transport, "legacy" if number < 5 else "auto") as client:
            await all_connected.wait()
            arguments = {"duration": 0.3, "steps": steps}
            result = await client.call_tool(LONG_CALL, arguments, progress_callback=note)
            toggled = await client.call_tool("mcp__everything__toggle-subscriber-updates")
        assert text_of(result).endswith(f"Steps: {steps}.")
        assert progress == [(done + 1, steps) for done in range(steps)]
        return text_of(toggled).split()[0]

    async with asyncio.TaskGroup() as group:
        visits = [group.create_task(visit(number)) for number in range(10)]

    # The switch is in the child's memory. Ten children would each have said "Started".
    assert sorted(visit.result() for visit in visits) == ["Started"] * 5 + ["Stopped"] * 5
    after = stack.admin.request("servers/everything")
    assert (after["pid"], after["restarts"]) == (before["pid"], before["restarts"])


async def test_the_stdio_endpoint_rides_out_a_restart_of_the_daemon(stack, mode):
    async with sdk(over_stdio(stack), mode) as client:
        before = await client.call_tool("mcp__everything__echo", {"message": "before"})
        await asyncio.to_thread(stack.restart)
        after = await client.call_tool("mcp__everything__echo", {"message": "after"})

    assert (text_of(before), text_of(after)) == ("Echo: before", "Echo: after")


async def test_the_agent_answers_a_question_and_a_follow_up(agent, notes):
    secret = Secret(notes)
    async with agent() as client:
        (tool,) = (await client.list_tools()).tools
        first = await ask(client, reading(secret))
        thread = first.structured_content["conversationId"]
        follow_up = await ask(client, recalling(), conversationId=thread)
        unrelated = await ask(client, recalling())

    assert (tool.name, tool.input_schema["required"]) == ("ask_toolmux", ["question"])
    assert text_of(first).endswith("I have read it.")
    assert first.structured_content["turnState"] == "idle"
    assert first.structured_content["tokenUsage"] == {"input": 300, "output": 30, "total": 330}

    assert text_of(follow_up) == f"It said: {secret.text}"
    assert follow_up.structured_content["conversationId"] == thread
    assert follow_up.structured_content["messageId"] != first.structured_content["messageId"]

    assert text_of(unrelated).strip() == "It said:"
    assert unrelated.structured_content["conversationId"] != thread


async def test_the_agent_refuses_a_conversation_that_it_does_not_know(stack, agent):
    async with agent(TOOLMUX_URL=stack.url, TOOLMUX_API_KEY=stack.key) as client:
        known = await ask(client, script({"text": "Hello."}))
        unknown = await ask(client, script({"text": "Hello."}), conversationId="never-made")

    assert text_of(known) == "Hello."
    assert unknown.is_error
    assert "never-made" in unknown.content[0].text


async def test_the_agent_pauses_for_the_owners_yes(stack, agent, notes):
    path = notes / "new.txt"
    writing = script({"calls": [(WRITE, {"path": path, "content": "hi"})]}, {"text": "$results"})
    async with agent() as client:
        paused = await ask(client, writing)
        assert paused.structured_content["turnState"] == "awaiting_approval"
        assert not path.exists()

        approval = await held_call(stack)
        stack.admin.request(f"approvals/{approval['id']}", {"decision": "allow"})
        thread = paused.structured_content["conversationId"]
        resumed = await ask(client, script({"text": "Done."}), conversationId=thread)

    assert not resumed.is_error, resumed
    assert resumed.structured_content["turnState"] == "idle"
    assert path.read_text() == "hi"


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"TOOLMUX_API_KEY": "a key with no address"}, "TOOLMUX_URL"),
        ({"TOOLMUX_TIMEOUT_MS": "soon"}, "TOOLMUX_TIMEOUT_MS"),
    ],
)
def test_wrong_settings_end_the_agent_at_start(stack, settings, named):
    start = over_stdio(stack, "--ask", **settings)
    ended = subprocess.run(
        [start.command, *start.args],
        env=start.env,
        cwd=start.cwd,
        input="",
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )

    assert ended.returncode != 0
    assert named in ended.stderr
    assert ended.stdout == ""

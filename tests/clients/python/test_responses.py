"""What only the Responses API has. The scenarios that both APIs share are in the other files."""

import asyncio
import functools
import json

import agents
import openai
import pytest

from asking import script
from fixture.waiting import until
from responding import WAYS
from stories import Secret, Tally, reading, recalling

FILES = {"type": "mcp", "server_label": "files"}
FREELY = {**FILES, "require_approval": "never"}
REPORT = {"text": "$results"}


@pytest.fixture(params=WAYS, ids=lambda way: way.__name__)
def way(request):
    return request.param


@pytest.fixture
def create(client, model, way):
    return functools.partial(way, client, model=model)


@pytest.fixture(scope="module")
def app_key(stack):
    return stack.command(["key", "add", "responses-app"])


def items(response, kind):
    return [item for item in response.output if item.type == kind]


def resent(response):
    return [item.model_dump(exclude_none=True) for item in response.output]


def verdict(response, approve, **more):
    (request,) = items(response, "mcp_approval_request")
    answer = {"approval_request_id": request.id, "approve": approve, **more}
    return [{"type": "mcp_approval_response", **answer}]


def writing(path):
    call = ("mcp__files__write_file", {"path": path, "content": "hello"})
    return script({"calls": [call]}, REPORT)


def test_a_label_names_a_server_and_its_calls_are_items(create, notes):
    secret = Secret(notes)
    tools = [{**FREELY, "allowed_tools": ["read_text_file"]}]

    response = create(input=reading(secret), tools=tools)

    kinds = [item.type for item in response.output if item.type != "reasoning"]
    assert kinds == ["mcp_list_tools", "message", "mcp_call", "message"]
    assert [tool.name for tool in response.output[0].tools] == ["read_text_file"]
    (call,) = items(response, "mcp_call")
    assert (call.server_label, call.name, call.output) == ("files", "read_text_file", secret.text)
    assert json.loads(call.arguments) == {"path": str(secret.path)}


def test_a_failed_call_has_an_error_object(create, notes):
    read = ("mcp__files__read_text_file", {"path": notes / "absent"})

    (call,) = items(create(input=script({"calls": [read]}, REPORT)), "mcp_call")

    assert (call.status, call.error.type) == ("failed", "mcp_tool_execution_error")


def test_a_conversation_goes_on_by_id_by_items_and_by_reference(create, notes):
    secret = Secret(notes)
    question = reading(secret)
    first = create(input=question)
    references = [{"type": "item_reference", "id": item.id} for item in first.output]

    for later in [
        {"previous_response_id": first.id, "input": recalling()},
        {"input": question + resent(first) + recalling(), "store": False},
        {"input": question + references + recalling()},
        # Another user's, so that memory has nothing and the items have to speak for themselves.
        {"input": question + resent(first) + recalling(), "extra_headers": {"x-user-id": "other"}},
    ]:
        assert create(**later).output_text == f"It said: {secret.text}"


def test_a_response_is_kept_for_its_key_until_it_is_deleted(stack, client, app_key, notes):
    secret = Secret(notes)
    first = client.responses.create(model="chat/scripted", input=reading(secret))
    unstored = client.responses.create(model="chat/scripted", input=recalling(), store=False)
    stack.restart()

    assert client.responses.retrieve(first.id) == first
    assert [item.role for item in client.responses.input_items.list(first.id)] == ["user"]
    later = {"model": "anthropic/scripted", "previous_response_id": first.id, "input": recalling()}
    assert client.responses.create(**later).output_text == f"It said: {secret.text}"
    with pytest.raises(openai.NotFoundError):
        client.with_options(api_key=app_key).responses.retrieve(first.id)

    client.responses.delete(first.id)
    for gone in (first, unstored):
        with pytest.raises(openai.NotFoundError):
            client.responses.retrieve(gone.id)
    with pytest.raises(openai.BadRequestError) as raised:
        client.responses.create(**later)
    assert raised.value.code == "previous_response_not_found"


@pytest.mark.parametrize("stores", [True, False])
def test_an_approved_call_runs_once(create, notes, stores):
    tally = Tally(notes)
    question = script({"calls": [tally.add]}, REPORT)
    asked = create(input=question, tools=[FILES], store=stores)
    assert tally.marks == 0

    before = [] if stores else question + resent(asked)
    link = {"previous_response_id": asked.id} if stores else {"store": False}
    answer = {"input": before + verdict(asked, True), "tools": [FILES], **link}
    done = create(**answer)

    (call,) = items(done, "mcp_call")
    assert call.approval_request_id == items(asked, "mcp_approval_request")[0].id
    assert done.output_text == call.output
    assert create(**answer).output_text == call.output
    assert tally.marks == 1
    everything = answer["input"] if not stores else question + resent(asked) + answer["input"]
    later = create(input=everything + resent(done) + recalling(), tools=[FILES])
    assert later.output_text == f"It said: {call.output}"


def test_a_refusal_and_its_reason_reach_the_model(create, notes):
    tally = Tally(notes)
    asked = create(input=script({"calls": [tally.add]}, REPORT), tools=[FILES])

    no = verdict(asked, False, reason="not that file")
    done = create(input=no, tools=[FILES], previous_response_id=asked.id)

    assert "not that file" in done.output_text
    assert tally.marks == 0


def test_an_app_key_cannot_approve_what_is_left_to_the_owner(
    stack, client, way, app_key, notes, background
):
    app = client.with_options(api_key=app_key)
    create = functools.partial(way, app, model="chat/scripted", tools=[FILES])
    asked = create(input=writing(notes / "new.txt"))

    done = background(create, input=verdict(asked, True), previous_response_id=asked.id)

    (held,) = until("a held call", lambda: stack.admin.request("approvals")["approvals"])
    assert not (notes / "new.txt").exists()
    stack.admin.request(f"approvals/{held['id']}", {"decision": "allow"})
    assert done.result().output_text.startswith("Successfully wrote")


@pytest.mark.parametrize("streams", [False, True])
def test_the_agents_sdk_runs_a_task_with_an_approval(stack, model, notes, streams):
    path, asked = notes / "new.txt", []

    def approve(request):
        asked.append((request.data.name, path.exists()))
        return {"approve": True}

    @agents.function_tool(strict_mode=False)
    def shout(text: str) -> str:
        return text.upper()

    async def run():
        sdk = openai.AsyncOpenAI(
            base_url=f"{stack.url}/v1",
            api_key=stack.key,
            http_client=openai.DefaultAsyncHttpxClient(trust_env=False),
        )
        files = agents.HostedMCPTool({**FILES, "require_approval": "always"}, approve)
        brain = agents.OpenAIResponsesModel(model, sdk)
        agent = agents.Agent("clerk", instructions="Be brief.", model=brain, tools=[files, shout])
        write = ("mcp__files__write_file", {"path": path, "content": "hello"})
        task = script({"calls": [write]}, {"calls": [("shout", {"text": "$results"})]}, REPORT)
        config = agents.RunConfig(tracing_disabled=True)
        async with sdk:
            if not streams:
                return await agents.Runner.run(agent, task, run_config=config)
            result = agents.Runner.run_streamed(agent, task, run_config=config)
            async for _ in result.stream_events():
                pass
            return result

    assert asyncio.run(run()).final_output == f"Successfully wrote to {path}".upper()
    assert (asked, path.read_text()) == ([("write_file", False)], "hello")

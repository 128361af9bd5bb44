"""The SDK's ways to ask, in both APIs, each reduced to the same `Reply`."""

import json
import uuid
from dataclasses import dataclass

import openai

from fixture.waiting import PATIENCE_SECONDS
from responding import as_items, respond, respond_in_events


@dataclass
class Reply:
    text: str
    finish_reason: str
    tool_calls: list[dict]
    tokens: tuple[int, int, int]
    toolmux: dict | None

    @property
    def outcomes(self):
        return [(call["name"], call["status"]) for call in self.toolmux["calls"]]


def connect(stack):
    return openai.OpenAI(
        base_url=f"{stack.url}/v1",
        api_key=stack.key,
        max_retries=0,
        timeout=PATIENCE_SECONDS,
        http_client=openai.DefaultHttpxClient(trust_env=False),
    )


def script(*rounds, script_id=None):
    """Messages that make the scripted model play `rounds`: see fixture/script.py."""
    content = {"id": script_id or uuid.uuid4().hex, "rounds": rounds}
    return [{"role": "user", "content": json.dumps(content, default=str)}]


def plain(client, **request):
    completion = client.chat.completions.create(**request)
    assert completion.object == "chat.completion"
    return from_completion(completion, getattr(completion, "toolmux", None))


def streamed(client, **request):
    options = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = client.chat.completions.create(**request, **options)
    assert len({(chunk.id, chunk.created) for chunk in [*chunks, last]}) == 1
    assert {chunk.object for chunk in [*chunks, last]} == {"chat.completion.chunk"}
    assert last.choices == []

    choices = [chunk.choices[0] for chunk in chunks]
    assert [choice.delta.role for choice in choices if choice.delta.role] == ["assistant"]
    assert [choice for choice in choices if choice.finish_reason] == [choices[-1]]
    calls = []
    for piece in (piece for choice in choices for piece in choice.delta.tool_calls or []):
        if piece.id:
            assert piece.index == len(calls)
            calls.append(tool_call(piece.id, piece.function.name, ""))
        calls[piece.index]["function"]["arguments"] += piece.function.arguments or ""
    text = "".join(choice.delta.content or "" for choice in choices)
    summary = getattr(chunks[-1], "toolmux", None)
    return Reply(text, choices[-1].finish_reason, calls, tokens(last.usage), summary)


def accumulated(client, **request):
    summary = None
    options = {"stream_options": {"include_usage": True}}
    with client.chat.completions.stream(**request, **options) as stream:
        for event in stream:
            if event.type == "chunk":
                summary = getattr(event.chunk, "toolmux", summary)
        return from_completion(stream.get_final_completion(), summary)


def response(client, **request):
    return from_response(respond(client, **for_responses(**request)))


def response_stream(client, **request):
    return from_response(respond_in_events(client, **for_responses(**request)))


CHAT_STYLES = [plain, streamed, accumulated]
STYLES = [*CHAT_STYLES, response, response_stream]


def for_responses(model, messages, tools=()):
    tools = [{"type": "function", "strict": False, **tool["function"]} for tool in tools]
    return {"model": model, "input": list(as_items(messages)), "tools": tools}


def from_response(whole):
    said = [item for item in whole.output if item.type == "message"]
    made = [item for item in whole.output if item.type == "function_call"]
    assert whole.status == "completed"
    return Reply(
        "\n\n".join(part.text for message in said for part in message.content),
        "tool_calls" if made else "stop",
        [tool_call(call.call_id, call.name, call.arguments) for call in made],
        (whole.usage.input_tokens, whole.usage.output_tokens, whole.usage.total_tokens),
        getattr(whole, "toolmux", None),
    )


def from_completion(completion, summary):
    (choice,) = completion.choices
    message = choice.message
    assert message.role == "assistant"
    calls = [
        tool_call(c.id, c.function.name, c.function.arguments) for c in message.tool_calls or []
    ]
    return Reply(
        message.content or "", choice.finish_reason, calls, tokens(completion.usage), summary
    )


def tool_call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def tokens(usage):
    return usage.prompt_tokens, usage.completion_tokens, usage.total_tokens

"""The Responses API, read strictly: the SDK itself checks none of the types that it names."""

import json

from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

EVENT = TypeAdapter(ResponseStreamEvent)


def respond(client, **request):
    return Response.model_validate_json(client.responses.with_raw_response.create(**request).text)


def respond_in_events(client, **request):
    with client.responses.stream(**request) as stream:
        events = [json.loads(event.to_json(warnings=False)) for event in stream]
        stream.get_final_response()
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    final = [EVENT.validate_python(event) for event in events][-1].response

    def of(kind):
        return [event for event in events if event["type"] == f"response.{kind}"]

    places = list(enumerate(item.id for item in final.output))
    for stage in ("added", "done"):
        told = [
            (event["output_index"], event["item"]["id"]) for event in of(f"output_item.{stage}")
        ]
        assert sorted(told) == places
    assert "".join(event["delta"] for event in of("output_text.delta")) == final.output_text
    return final


WAYS = [respond, respond_in_events]


def as_items(messages):
    """Chat messages, as a client that keeps no ids would send them."""
    for message in messages:
        if message["role"] == "tool":
            result = {"call_id": message["tool_call_id"], "output": message["content"]}
            yield {"type": "function_call_output", **result}
        elif message.get("content"):
            yield {"role": message["role"], "content": message["content"]}
        for call in message.get("tool_calls", []):
            yield {"type": "function_call", "call_id": call["id"], **call["function"]}

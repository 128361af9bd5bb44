"""The tools. The suite fixes their names, their arguments and the keys of their questions."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass

from .content import AUDIO, IMAGE, ROOTS, STRING, embedded, form, sampling, text
from .protocol import Json, Request

# The scenarios prescribe this pause, to see that a call's notifications arrive one by one.
PAUSE_SECONDS = 0.05

NAME = form("What is your name?", name=STRING)
CONFIRM = form("Go ahead?", ok={"type": "boolean"})


@dataclass(frozen=True)
class Tool:
    description: str
    run: Callable[[Request], Json]
    schema: Json


def tool(description: str, run: Callable[[Request], Json], **arguments: Json) -> Tool:
    schema = {"type": "object", "properties": arguments, "required": list(arguments)}
    return Tool(description, run, schema)


def result(*content: Json) -> Json:
    return {"content": list(content)}


def report(value: object) -> Json:
    return result(text(json.dumps(value)))


def returning(description: str, *content: Json) -> Tool:
    return tool(description, lambda _: result(*content))


def asking(description: str, with_state: bool = False, **questions: Json) -> Tool:
    return tool(description, lambda request: report(request.ask(questions, with_state)))


def fail(_: Request) -> Json:
    return result(text("This tool always fails.")) | {"isError": True}


def echo(request: Request) -> Json:
    return report(request.params.get("arguments"))


def log_steps(request: Request) -> Json:
    for step in ("execution started", "processing data", "execution completed"):
        request.log(f"Tool {step}")
        time.sleep(PAUSE_SECONDS)
    return result(text("Logged."))


def show_progress(request: Request) -> Json:
    for done in (0, 50, 100):
        request.progress(done, 100)
        time.sleep(PAUSE_SECONDS)
    return result(text("Finished."))


def sample(request: Request) -> Json:
    return report(request.ask({"reply": sampling(request.argument("prompt"))}))


def elicit(request: Request) -> Json:
    question = form(request.argument("message"), username=STRING, email=STRING)
    return report(request.ask({"account": question}))


def confirm_with_state(request: Request) -> Json:
    answers = request.ask({"confirm": CONFIRM}, with_state=True)
    return result(text(f"state-ok: {json.dumps(answers)}"))


def ask_twice(request: Request) -> Json:
    first = request.ask({"step1": NAME}, with_state=True)
    second = request.ask({"step2": form("Which color?", color=STRING)}, with_state=True)
    return report(first | second)


def ask_what_the_client_can_answer(request: Request) -> Json:
    questions = {"user_name": NAME, "greeting": sampling("Say hello."), "client_roots": ROOTS}
    return report(request.ask({key: q for key, q in questions.items() if request.can_answer(q)}))


def titled(*values: str) -> list[Json]:
    return [{"const": value, "title": value.title()} for value in values]


DEFAULTS = form(
    "Check these details.",
    name={"type": "string", "default": "John Doe"},
    age={"type": "integer", "default": 30},
    score={"type": "number", "default": 95.5},
    status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
    verified={"type": "boolean", "default": True},
)

OPTIONS: Json = {"type": "string", "enum": ["option1", "option2", "option3"]}
ENUMS = form(
    "Choose.",
    untitledSingle=OPTIONS,
    titledSingle={"type": "string", "oneOf": titled("value1", "value2", "value3")},
    legacyEnum={"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
    untitledMulti={"type": "array", "items": OPTIONS},
    titledMulti={"type": "array", "items": {"anyOf": titled("value1", "value2", "value3")}},
)

RICH_SCHEMA: Json = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {
        "address": {"$anchor": "addressDef", "type": "object", "properties": {"city": STRING}}
    },
    "properties": {"address": {"$ref": "#/$defs/address"}, "phone": STRING, "email": STRING},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}

NOTE = embedded("test://embedded-resource", "A resource inside a result.")

TOOLS = {
    "test_simple_text": returning("Returns text", text("Some text.")),
    "test_image_content": returning("Returns an image", IMAGE),
    "test_audio_content": returning("Returns a sound", AUDIO),
    "test_embedded_resource": returning("Returns a resource", NOTE),
    "test_multiple_content_types": returning("Returns three kinds", text("Three:"), IMAGE, NOTE),
    "test_error_handling": tool("Fails", fail),
    "test_tool_with_logging": tool("Logs three lines", log_steps),
    "test_logging_tool": tool("Logs three lines", log_steps),
    "test_tool_with_progress": tool("Reports its progress", show_progress),
    "test_sampling": tool("Asks the client's model", sample, prompt=STRING),
    "test_elicitation": tool("Asks for an account", elicit, message=STRING),
    "test_elicitation_sep1034_defaults": asking("Shows a form with defaults", details=DEFAULTS),
    "test_elicitation_sep1330_enums": asking("Shows each kind of choice", choices=ENUMS),
    "test_missing_capability": asking("Needs sampling", reply=sampling("Say hello.")),
    "test_streaming_elicitation": asking("Asks for a name", user_name=NAME),
    "test_input_required_result_elicitation": asking("Asks for a name", user_name=NAME),
    "test_input_required_result_sampling": asking(
        "Asks the client's model", capital_question=sampling("What is the capital of France?")
    ),
    "test_input_required_result_list_roots": asking("Asks for the roots", client_roots=ROOTS),
    "test_input_required_result_request_state": tool("Needs its state back", confirm_with_state),
    "test_input_required_result_tampered_state": tool("Needs its state intact", confirm_with_state),
    "test_input_required_result_multiple_inputs": asking(
        "Asks three things at once",
        with_state=True,
        user_name=NAME,
        greeting=sampling("Say hello."),
        client_roots=ROOTS,
    ),
    "test_input_required_result_multi_round": tool("Asks two things in turn", ask_twice),
    "test_input_required_result_capabilities": tool(
        "Asks only what the client can answer", ask_what_the_client_can_answer
    ),
    "test_custom_header": tool(
        "Has an argument that HTTP repeats in a header",
        echo,
        region={"type": "string", "x-mcp-header": "Region"},
    ),
    "json_schema_2020_12_tool": Tool("Has a schema with many keywords", echo, RICH_SCHEMA),
}

import errno
import json
import os
import uuid

from asking import script
from fixture.admin import WITHOUT_PROXY
from fixture.waiting import until
from stories import READ, WEATHER

SUM = "mcp__everything__get-sum"
ECHO = "mcp__everything__echo"
CONVERT = "mcp__time__convert_time"
NOON_IN_TOKYO = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
REPORT = {"text": "$results"}


def test_models_are_listed_under_their_upstreams(client):
    assert sorted(model.id for model in client.models.list()) == [
        "anthropic/scripted",
        "chat/scripted",
        "responses/scripted",
    ]


def test_an_answer_without_calls_has_no_summary(ask):
    reply = ask(messages=script({"text": "Just words."}))

    assert (reply.text, reply.finish_reason) == ("Just words.", "stop")
    assert reply.tokens == (100, 10, 110)
    assert reply.toolmux is None


def test_the_model_reads_a_file(ask, notes):
    note = 'Buy "crème" 🥛\n\tand a \\ too'
    (notes / "list.txt").write_text(note)
    arguments = {"path": str(notes / "list.txt")}

    reply = ask(messages=script({"calls": [(READ, arguments)]}, {"text": "It says: $results"}))

    assert (reply.text, reply.finish_reason, reply.tool_calls) == (f"It says: {note}", "stop", [])
    (call,) = reply.toolmux["calls"]
    assert call.pop("elapsed_ms") >= 0
    assert call == {
        "id": "call_1_0",
        "name": READ,
        "server": "files",
        "tool": "read_text_file",
        "arguments": arguments,
        "status": "ok",
        "result_bytes": len(note.encode()),
        "result_preview": note,
    }


def test_the_model_converts_a_time(ask):
    reply = ask(messages=script({"calls": [(CONVERT, NOON_IN_TOKYO)]}, REPORT))

    assert json.loads(reply.text)["target"]["datetime"].endswith("T21:00:00+09:00")
    assert reply.toolmux["calls"][0]["result_preview"] == reply.text[:200]


def test_one_round_calls_three_servers(ask, notes):
    (notes / "a.txt").write_text("alpha")
    calls = [(SUM, {"a": 2, "b": 40}), (READ, {"path": notes / "a.txt"}), (CONVERT, NOON_IN_TOKYO)]

    reply = ask(messages=script({"calls": calls}, REPORT))

    total, note, time = reply.text.split(" | ")
    assert (total, note) == ("The sum of 2 and 40 is 42.", "alpha")
    assert json.loads(time)["time_difference"] == "+9.0h"
    assert reply.outcomes == [(SUM, "ok"), (READ, "ok"), (CONVERT, "ok")]


def test_read_only_calls_run_at_once(ask, notes, background):
    pipes = [notes / "first", notes / "second"]
    for pipe in pipes:
        os.mkfifo(pipe)
    calls = [(READ, {"path": pipe}) for pipe in pipes]

    asked = background(ask, messages=script({"calls": calls}, REPORT))
    # The first read cannot end before the second has begun.
    for pipe in reversed(pipes):
        with until(f"a reader of {pipe}", lambda pipe=pipe: open_if_read(pipe)) as writer:
            writer.write(pipe.name)

    assert asked.result().text == "first | second"


def open_if_read(pipe):
    try:
        return os.fdopen(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "w")
    except OSError as error:
        if error.errno == errno.ENXIO:
            return None
        raise


def test_rounds_build_on_each_other_and_their_usage_adds_up(ask, notes):
    (notes / "pointer.txt").write_text(str(notes / "secret.txt"))
    (notes / "secret.txt").write_text("swordfish")

    reply = ask(
        messages=script(
            {"text": "Looking.", "calls": [(READ, {"path": notes / "pointer.txt"})]},
            {"calls": [(READ, {"path": "$results"})]},
            {"text": "Found it.", "calls": [(ECHO, {"message": "$results"})]},
            REPORT,
        )
    )

    assert reply.text == "Looking.\n\nFound it.\n\nEcho: swordfish"
    assert reply.outcomes == [(READ, "ok"), (READ, "ok"), (ECHO, "ok")]
    assert reply.tokens == (1000, 100, 1100)


def test_a_failed_call_is_a_result_for_the_model(ask, notes):
    reply = ask(messages=script({"calls": [(READ, {"path": notes / "absent.txt"})]}, REPORT))

    assert "ENOENT" in reply.text
    assert reply.outcomes == [(READ, "error")]


def test_the_clients_own_tool_is_passed_back(ask):
    messages = script(
        {"calls": [(SUM, {"a": 1, "b": 2})]},
        {"calls": [("weather", {"city": "Zürich"})]},
    )

    reply = ask(messages=messages, tools=[WEATHER])

    assert reply.finish_reason == "tool_calls"
    assert reply.outcomes == [(SUM, "ok")]
    (call,) = reply.tool_calls
    assert call["function"]["name"] == "weather"
    assert json.loads(call["function"]["arguments"]) == {"city": "Zürich"}


def test_the_clients_results_continue_the_loop(ask):
    messages = script(
        {"calls": [("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})]},
        {"calls": [(ECHO, {"message": "$results"})]},
        REPORT,
    )
    calls = ask(messages=messages, tools=[WEATHER]).tool_calls
    messages.append({"role": "assistant", "tool_calls": calls})
    for call in calls:
        sky = {"Oslo": "snow", "Rome": "sun"}[json.loads(call["function"]["arguments"])["city"]]
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": sky})

    reply = ask(messages=messages, tools=[WEATHER])

    assert (reply.text, reply.finish_reason) == ("Echo: snow | sun", "stop")


def test_a_mixed_round_shows_the_client_only_its_own_call(ask):
    calls = [(SUM, {"a": 1, "b": 2}), ("weather", {"city": "Oslo"})]

    reply = ask(messages=script({"calls": calls}), tools=[WEATHER])

    assert reply.finish_reason == "tool_calls"
    assert [call["function"]["name"] for call in reply.tool_calls] == ["weather"]


def test_text_arrives_while_the_model_is_still_writing(stack, client, model):
    script_id = uuid.uuid4().hex
    rounds = {"calls": [(ECHO, {"message": "hi"})]}, {"text": "Early late", "hold": True}
    messages = script(*rounds, script_id=script_id)

    stream = client.chat.completions.create(model=model, messages=messages, stream=True)
    pieces = filter(None, (chunk.choices[0].delta.content for chunk in stream))

    assert next(pieces) == "Early "
    WITHOUT_PROXY.open(f"{stack.model}/release/{script_id}", data=b"").close()
    assert "".join(pieces) == "late"

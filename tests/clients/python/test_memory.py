import uuid

import pytest

from asking import STYLES, plain, script
from stories import EDIT, READ, WEATHER, Secret, Tally, mixing, reading, recalling

SLOW = "mcp__everything__trigger-long-running-operation"


class Chat:
    """Sends back only what it was shown, as chat clients do."""

    def __init__(self, style, client, model, **options):
        self.style, self.client, self.request = style, client, {"model": model, **options}
        self.messages = []

    def say(self, messages):
        self.messages += messages
        reply = self.style(self.client, messages=self.messages, **self.request)
        calls = {"tool_calls": reply.tool_calls} if reply.tool_calls else {}
        self.messages.append({"role": "assistant", "content": reply.text, **calls})
        return reply


@pytest.fixture(scope="module")
def webui_key(stack):
    return stack.command(["key", "add", "webui", "--approvals", "chat"])


@pytest.fixture
def impatient(client):
    return client.with_options(timeout=1.5, max_retries=3)


def test_turn_three_gets_the_result_of_turn_one_after_a_restart(stack, client, notes):
    # All the chats share one restart, which is the slow part.
    models = ["chat/scripted", "responses/scripted", "anthropic/scripted"]
    chats = [(Chat(style, client, model), Secret(notes)) for model in models for style in STYLES]
    for chat, secret in chats:
        assert chat.say(reading(secret)).text == "Looking.\n\nI have read it."
        secret.path.unlink()
        chat.say(script({"text": "You are welcome."}))

    stack.restart()

    for chat, secret in chats:
        assert chat.say(recalling()).text == f"It said: {secret.text}"


def test_a_mixed_round_is_joined(client, model, style, notes):
    chat, secret, tally = Chat(style, client, model, tools=[WEATHER]), Secret(notes), Tally(notes)

    first = chat.say(mixing(secret, tally))
    (call,) = first.tool_calls
    assert (first.finish_reason, call["function"]["name"]) == ("tool_calls", "weather")
    assert first.outcomes == [(READ, "ok"), (EDIT, "ok")]

    second = chat.say([{"role": "tool", "tool_call_id": call["id"], "content": "Sleet"}])
    assert second.text.startswith(f"{secret.text} | Sleet | ```diff")
    assert chat.say(recalling()).text == f"It said: {second.text}"
    assert tally.marks == 1


def test_a_retry_after_a_silent_model_repeats_no_call(impatient, model, notes):
    tally = Tally(notes)
    messages = script({"calls": [tally.add]}, {"stall": True, "text": "$results"})

    response = impatient.chat.completions.with_raw_response.create(model=model, messages=messages)

    assert response.retries_taken >= 1
    assert "+|end" in response.parse().choices[0].message.content
    assert tally.marks == 1

    # The same request, sent on purpose, is a new one.
    plain(impatient, model=model, messages=messages)
    assert tally.marks == 2


def test_a_retry_after_a_slow_tool_reads_that_its_outcome_is_unknown(impatient, notes):
    tally = Tally(notes)
    slow = (SLOW, {"duration": 600, "steps": 1})
    messages = script({"calls": [tally.add]}, {"calls": [slow]}, {"text": "$results"})

    reply = plain(impatient, model="chat/scripted", messages=messages)

    assert "outcome is unknown" in reply.text
    assert tally.marks == 1


def test_a_yes_in_the_chat_runs_the_call_once(client, model, style, notes, webui_key):
    chat = Chat(style, client.with_options(api_key=webui_key), model)
    path, content = notes / "new.txt", uuid.uuid4().hex
    write = ("mcp__files__write_file", {"path": path, "content": content})

    question = chat.say(script({"calls": [write]}, {"text": "$results"}))
    assert all(shown in question.text for shown in (write[0], str(path), content))
    assert not path.exists()

    answer = chat.say([{"role": "user", "content": "yes"}])
    assert answer.text == f"Successfully wrote to {path}"
    assert path.read_text() == content

    path.unlink()
    chat.messages.pop()
    regenerated = chat.say([])
    assert regenerated.text == answer.text
    assert not path.exists()

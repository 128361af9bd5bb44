import openai
import pytest

from asking import connect, plain, script, streamed
from fixture.stack import running_stack
from fixture.waiting import until

WRITE = "mcp__files__write_file"


def writing(path):
    return script({"calls": [(WRITE, {"path": path, "content": "hello"})]}, {"text": "$results"})


def held_call(stack):
    (approval,) = until("a held call", lambda: stack.admin.request("approvals")["approvals"])
    return approval


def test_a_call_waits_for_a_yes(stack, ask, notes, background):
    path = notes / "new.txt"
    asked = background(ask, messages=writing(path))

    approval = held_call(stack)
    assert approval["tool"] == WRITE
    assert approval["arguments"] == {"path": str(path), "content": "hello"}
    assert not path.exists()
    stack.admin.request(f"approvals/{approval['id']}", {"decision": "allow"})

    assert asked.result().text == f"Successfully wrote to {path}"
    assert path.read_text() == "hello"


def test_a_no_becomes_a_result_for_the_model(stack, ask, notes, background):
    path = notes / "new.txt"
    asked = background(ask, messages=writing(path))

    stack.admin.request(f"approvals/{held_call(stack)['id']}", {"decision": "deny"})

    reply = asked.result()
    assert reply.outcomes == [(WRITE, "denied")]
    assert reply.text == reply.toolmux["calls"][0]["result_preview"] != ""
    assert not path.exists()


def test_silence_ends_the_request_and_names_the_way_out():
    with running_stack(approval_seconds=1) as stack, connect(stack) as client:
        path = stack.notes / "new.txt"
        for style, exception in [
            (plain, openai.PermissionDeniedError),
            (streamed, openai.APIError),
        ]:
            with pytest.raises(exception, match=f"toolmux allow .?{WRITE}") as raised:
                style(client, model="chat/scripted", messages=writing(path))

            assert raised.value.code == "approval_required"
        assert not path.exists()

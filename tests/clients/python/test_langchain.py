import functools
import operator

import openai
import pytest
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI

from asking import script
from fixture.waiting import PATIENCE_SECONDS
from stories import WEATHER, Secret, Tally, mixing, reading, recalling


def invoked(llm, messages):
    return llm.invoke(messages)


def streamed(llm, messages):
    return functools.reduce(operator.add, llm.stream(messages))


@pytest.fixture
def llm(stack, model):
    with openai.DefaultHttpxClient(trust_env=False) as http:
        yield ChatOpenAI(
            model=model,
            base_url=f"{stack.url}/v1",
            api_key=stack.key,
            max_retries=0,
            timeout=PATIENCE_SECONDS,
            http_client=http,
        )


@pytest.fixture(params=[invoked, streamed])
def say(request):
    """Keeps LangChain's own message objects as the history."""
    history = []

    def say(llm, messages):
        history.extend(messages)
        history.append(request.param(llm, history))
        return history[-1]

    return say


def test_turn_three_gets_the_result_of_turn_one(llm, say, notes):
    secret = Secret(notes)

    assert say(llm, reading(secret)).text == "Looking.\n\nI have read it."
    secret.path.unlink()
    say(llm, script({"text": "You are welcome."}))

    assert say(llm, recalling()).text == f"It said: {secret.text}"


def test_a_mixed_round_is_joined(llm, say, notes):
    llm, secret, tally = llm.bind_tools([WEATHER]), Secret(notes), Tally(notes)

    (call,) = say(llm, mixing(secret, tally)).tool_calls
    assert (call["name"], call["args"]) == ("weather", {"city": "Oslo"})

    answer = say(llm, [ToolMessage("Sleet", tool_call_id=call["id"])])
    assert answer.text.startswith(f"{secret.text} | Sleet | ```diff")
    assert say(llm, recalling()).text == f"It said: {answer.text}"
    assert tally.marks == 1

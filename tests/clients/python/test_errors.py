import openai
import pytest

from asking import CHAT_STYLES, plain, script

HELLO = {"text": "Hello."}
ECHO = {"calls": [("mcp__everything__echo", {"message": "hi"})]}


def test_a_wrong_key_says_how_to_get_the_right_one(client, style):
    stranger = client.with_options(api_key="not-the-key")

    with pytest.raises(openai.AuthenticationError, match="toolmux key"):
        style(stranger, model="chat/scripted", messages=script(HELLO))


def test_an_unknown_model_is_named(client, style):
    with pytest.raises(openai.NotFoundError, match="nonesuch") as raised:
        style(client, model="nonesuch", messages=script(HELLO))

    assert raised.value.code == "model_not_found"


def test_a_dead_upstream_is_named(client):
    with pytest.raises(openai.InternalServerError, match="dead") as raised:
        plain(client, model="dead/scripted", messages=script(HELLO))

    assert raised.value.status_code == 502


def test_a_body_over_the_limit_names_the_setting(client):
    with pytest.raises(openai.APIStatusError, match="max_request_bytes") as raised:
        plain(client, model="chat/scripted", messages=script({"text": "x" * 100_000}))

    assert raised.value.status_code == 413


@pytest.mark.parametrize("style", CHAT_STYLES)
def test_several_choices_are_refused(ask):
    with pytest.raises(openai.BadRequestError, match=r"\bn\b"):
        ask(messages=script(HELLO), n=2)


@pytest.mark.parametrize(
    ("status", "exception"), [(400, openai.BadRequestError), (429, openai.RateLimitError)]
)
def test_an_upstreams_refusal_keeps_its_status_and_words(ask, status, exception):
    with pytest.raises(exception, match="Not today"):
        ask(messages=script({"refuse": {"status": status, "message": "Not today"}}))


def test_a_passing_refusal_is_retried_without_repeating_the_call(ask):
    busy = {"refuse": {"status": 429, "message": "Busy", "times": 1}}

    reply = ask(messages=script(ECHO, {**busy, "text": "$results"}))

    assert reply.text == "Echo: hi"
    assert len(reply.toolmux["calls"]) == 1


def test_a_refusal_after_a_tool_round_is_never_a_success(ask):
    refusal = {"refuse": {"status": 400, "message": "Too long now"}}

    with pytest.raises(openai.APIError, match="Too long now"):
        ask(messages=script({**ECHO, "text": "Looking."}, refusal))


def test_the_sdk_does_not_retry_once_a_tool_has_run(client, model):
    retrying = client.with_options(max_retries=2)
    refusal = {"refuse": {"status": 429, "message": "Busy"}}

    with pytest.raises(openai.RateLimitError) as raised:
        plain(retrying, model=model, messages=script(ECHO, refusal))

    assert raised.value.request.headers["x-stainless-retry-count"] == "0"

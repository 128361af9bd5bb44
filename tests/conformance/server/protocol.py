"""JSON-RPC over stdio, and all that a handler need not know about the two eras of MCP."""

import hmac
import itertools
import json
import queue
import secrets
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
Id = int | str

LEGACY, MODERN = "2025-11-25", "2026-07-28"
META = "io.modelcontextprotocol/"
IDENTITY = {"name": "conformance-fixture", "version": "1.0.0"}
LEVELS = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]

INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32600, -32601, -32602, -32603
LEGACY_RESOURCE_NOT_FOUND, MISSING_CAPABILITY, UNSUPPORTED_VERSION = -32002, -32021, -32022

STATE_KEY = secrets.token_bytes()


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: Json | None = None) -> None:
        super().__init__(message)
        self.error = {"code": code, "message": message} | ({"data": data} if data else {})


class InputRequiredError(Exception):
    """Ends a modern request that the client is to repeat, with answers."""

    def __init__(self, result: Json) -> None:
        super().__init__("input is required")
        self.result = result


# A handler returns None to leave its request open.
Handler = Callable[["Request"], Json | None]


class Connection:
    def __init__(self, modern: bool) -> None:
        self.modern = modern
        # What a legacy client has said about itself. A modern one says it in each request.
        self.client_capabilities: Json | None = None
        self.log_level = "debug"
        self.listeners: dict[Id, Json] = {}
        self._ids = itertools.count()
        self._replies: dict[Id, queue.SimpleQueue[Json]] = {}
        self._writing = threading.Lock()

    def serve(self, handlers: dict[str, Handler]) -> None:
        for line in sys.stdin.buffer:
            message = json.loads(line)
            method, params = message.get("method"), message.get("params", {})
            if method is None:
                self._replies.pop(message["id"]).put(message)
            elif "id" in message:
                request = Request(self, message["id"], method, params)
                answer = threading.Thread(target=request.answer, args=(handlers,), daemon=True)
                answer.start()
                if method == "subscriptions/listen":
                    answer.join()  # so that a later change or cancellation finds it
            elif method == "notifications/cancelled":
                self.listeners.pop(params["requestId"], None)

    def send(self, **message: object) -> None:
        with self._writing:
            print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    def request(self, question: Json) -> Json:
        """Asks a legacy client, and waits for its result."""
        request_id = next(self._ids)
        replies = self._replies[request_id] = queue.SimpleQueue[Json]()
        self.send(id=request_id, **question)
        reply = replies.get()
        if "error" in reply:
            raise RpcError(INTERNAL_ERROR, f"the client refused: {reply['error']['message']}")
        result: Json = reply["result"]
        return result

    def announce_change(self, kind: str) -> None:
        method = f"notifications/{kind}/list_changed"
        if not self.modern:
            self.send(method=method)
        for listener, wanted in list(self.listeners.items()):
            if wanted.get(f"{kind}ListChanged"):
                self.send(method=method, params={"_meta": {f"{META}subscriptionId": listener}})


@dataclass(frozen=True)
class Request:
    connection: Connection
    id: Id
    method: str
    params: Json

    @property
    def meta(self) -> Json:
        return dict(self.params.get("_meta", {}))

    @property
    def capabilities(self) -> Json:
        if self.connection.modern:
            return dict(self.meta[f"{META}clientCapabilities"])
        return self.connection.client_capabilities or {}

    def argument(self, name: str) -> str:
        value = self.params.get("arguments", {}).get(name)
        if not isinstance(value, str):
            raise RpcError(INVALID_PARAMS, f"the argument {name} must be a string")
        return value

    def answer(self, handlers: dict[str, Handler]) -> None:
        try:
            if self.method not in handlers:
                raise RpcError(METHOD_NOT_FOUND, f"no method {self.method}")
            self._check_era()
            result = handlers[self.method](self)
        except RpcError as failure:
            self.connection.send(id=self.id, error=failure.error)
            return
        except InputRequiredError as required:
            result = required.result
        if result is not None:
            if self.connection.modern:
                result = {
                    "resultType": "complete",
                    "_meta": {f"{META}serverInfo": IDENTITY},
                } | result
            self.connection.send(id=self.id, result=result)

    def _check_era(self) -> None:
        if not self.connection.modern:
            opened = self.connection.client_capabilities is not None
            if not opened and self.method not in ("initialize", "ping"):
                raise RpcError(INVALID_REQUEST, "initialize comes first")
        elif missing := {f"{META}protocolVersion", f"{META}clientCapabilities"} - set(self.meta):
            raise RpcError(INVALID_PARAMS, f"_meta lacks {sorted(missing)}")
        elif (version := self.meta[f"{META}protocolVersion"]) != MODERN:
            versions = {"supported": [MODERN], "requested": version}
            raise RpcError(UNSUPPORTED_VERSION, "unsupported protocol version", versions)

    def log(self, text: str) -> None:
        modern = self.connection.modern
        wanted = self.meta.get(f"{META}logLevel") if modern else self.connection.log_level
        if wanted and LEVELS.index(wanted) <= LEVELS.index("info"):
            params = {"level": "info", "data": text}
            self.connection.send(method="notifications/message", params=params)

    def progress(self, done: int, total: int) -> None:
        if (token := self.meta.get("progressToken")) is not None:
            params = {"progressToken": token, "progress": done, "total": total}
            self.connection.send(method="notifications/progress", params=params)

    def can_answer(self, question: Json) -> bool:
        return capability_for(question) in self.capabilities

    def ask(self, questions: dict[str, Json], with_state: bool = False) -> dict[str, Json]:
        """The client's answers, by the questions' keys.

        In the modern era the handler runs again from its start for each round of answers. With
        `with_state`, the earlier rounds travel in `requestState`, and answers without it are void.
        """
        lacking = [capability_for(each) for each in questions.values() if not self.can_answer(each)]
        if lacking:
            data: Json = {"requiredCapabilities": {name: {} for name in lacking}}
            code = MISSING_CAPABILITY if self.connection.modern else INVALID_REQUEST
            raise RpcError(code, f"the client must declare {lacking}", data)
        if not self.connection.modern:
            return {key: self.connection.request(each) for key, each in questions.items()}

        answers = self.params.get("inputResponses", {})
        if not isinstance(answers, dict) or not all(isinstance(a, dict) for a in answers.values()):
            raise RpcError(INVALID_PARAMS, "inputResponses must map keys to results")
        if with_state:
            state = self.params.get("requestState")
            answers = {} if state is None else unseal(state) | answers
        if unanswered := {key: each for key, each in questions.items() if key not in answers}:
            result = {"resultType": "input_required", "inputRequests": unanswered}
            raise InputRequiredError(
                result | ({"requestState": seal(answers)} if with_state else {})
            )
        return {key: answers[key] for key in questions}


def capability_for(question: Json) -> str:
    return str(question["method"]).partition("/")[0]


def signature(text: str) -> str:
    return hmac.digest(STATE_KEY, text.encode(), "sha256").hex()


def seal(answers: Json) -> str:
    text = json.dumps(answers)
    return f"{text}.{signature(text)}"


def unseal(state: str) -> Json:
    text, _, signed = state.rpartition(".")
    if signed != signature(text):
        raise RpcError(INVALID_PARAMS, "requestState is not one that this server gave out")
    return dict(json.loads(text))

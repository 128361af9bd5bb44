"""The methods of each era, with the resources and prompts."""

import itertools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from .content import IMAGE, STRING, embedded, form, text
from .protocol import (
    IDENTITY,
    INVALID_PARAMS,
    LEGACY,
    LEGACY_RESOURCE_NOT_FOUND,
    LEVELS,
    META,
    MODERN,
    Connection,
    Handler,
    Json,
    Request,
    RpcError,
)
from .tools import TOOLS, result, returning, tool

T = TypeVar("T")

CAPABILITIES: Json = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"subscribe": True},
    "completions": {},
    "logging": {},
}

RESOURCES: dict[str, Json] = {
    "test://static-text": {"mimeType": "text/plain", "text": "A resource of text."},
    "test://static-binary": {"mimeType": "image/png", "blob": IMAGE["data"]},
    "test://watched-resource": {"mimeType": "text/plain", "text": "A resource to subscribe to."},
}
TEMPLATE = {"uriTemplate": "test://template/{id}/data", "name": "data", "description": "Data by id"}
WORDS = ["paris", "park", "party", "test", "testing"]


@dataclass(frozen=True)
class Prompt:
    description: str
    blocks: Callable[[Request], list[Json]]
    arguments: tuple[str, ...] = ()


def with_arguments(request: Request) -> list[Json]:
    first, second = request.argument("arg1"), request.argument("arg2")
    return [text(f"Prompt with arguments: arg1='{first}', arg2='{second}'")]


def with_resource(request: Request) -> list[Json]:
    return [embedded(request.argument("resourceUri"), "A resource in a prompt."), text("Read it.")]


def with_context(request: Request) -> list[Json]:
    answers = request.ask({"user_context": form("Which context?", context=STRING)})
    return [text(json.dumps(answers))]


PROMPTS = {
    "test_simple_prompt": Prompt("Only text", lambda _: [text("A simple prompt.")]),
    "test_prompt_with_arguments": Prompt("Repeats its arguments", with_arguments, ("arg1", "arg2")),
    "test_prompt_with_embedded_resource": Prompt("Has a resource", with_resource, ("resourceUri",)),
    "test_prompt_with_image": Prompt("Has an image", lambda _: [IMAGE, text("Describe it.")]),
    "test_input_required_result_prompt": Prompt("Asks for its context", with_context),
}


def named(items: dict[str, T], name: str) -> T:
    if name not in items:
        raise RpcError(INVALID_PARAMS, f"nothing is named {name}")
    return items[name]


class Methods:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.serial = itertools.count(1)
        self.prompts = dict(PROMPTS)
        self.tools = TOOLS | {
            "test_trigger_tool_change": tool("Adds a tool", self.add_tool),
            "test_trigger_prompt_change": tool("Adds a prompt", self.add_prompt),
        }

    def table(self) -> dict[str, Handler]:
        common: dict[str, Handler] = {
            "tools/list": self.list_tools,
            "tools/call": lambda request: named(self.tools, request.params["name"]).run(request),
            "prompts/list": self.list_prompts,
            "prompts/get": self.get_prompt,
            "resources/list": self.list_resources,
            "resources/templates/list": lambda _: self.cacheable(resourceTemplates=[TEMPLATE]),
            "resources/read": self.read_resource,
            "completion/complete": self.complete,
        }
        if self.connection.modern:
            return common | {"server/discover": self.discover, "subscriptions/listen": self.listen}
        return common | {
            "initialize": self.initialize,
            "ping": lambda _: {},
            "logging/setLevel": self.set_level,
            "resources/subscribe": self.subscribe,
            "resources/unsubscribe": self.subscribe,
        }

    def cacheable(self, **fields: object) -> Json:
        return fields | ({"ttlMs": 0, "cacheScope": "public"} if self.connection.modern else {})

    def initialize(self, request: Request) -> Json:
        self.connection.client_capabilities = request.params["capabilities"]
        return {"protocolVersion": LEGACY, "capabilities": CAPABILITIES, "serverInfo": IDENTITY}

    def discover(self, _: Request) -> Json:
        return self.cacheable(supportedVersions=[MODERN], capabilities=CAPABILITIES)

    def listen(self, request: Request) -> None:
        wanted = dict(request.params["notifications"])
        wanted.pop("resourcesListChanged", None)
        params = {"notifications": wanted, "_meta": {f"{META}subscriptionId": request.id}}
        self.connection.send(method="notifications/subscriptions/acknowledged", params=params)
        self.connection.listeners[request.id] = wanted

    def set_level(self, request: Request) -> Json:
        if request.params["level"] not in LEVELS:
            raise RpcError(INVALID_PARAMS, f"the level must be one of {LEVELS}")
        self.connection.log_level = request.params["level"]
        return {}

    def subscribe(self, request: Request) -> Json:
        """No resource ever changes, so it is enough that this one exists."""
        self.read_resource(request)
        return {}

    def list_tools(self, _: Request) -> Json:
        tools = [
            {"name": name, "description": each.description, "inputSchema": each.schema}
            for name, each in self.tools.items()
        ]
        return self.cacheable(tools=tools)

    def add_tool(self, _: Request) -> Json:
        name = f"added_{next(self.serial)}"
        self.tools = self.tools | {name: returning("Came later", text(name))}
        self.connection.announce_change("tools")
        return result(text(name))

    def list_prompts(self, _: Request) -> Json:
        prompts = [
            {
                "name": name,
                "description": each.description,
                "arguments": [{"name": argument, "required": True} for argument in each.arguments],
            }
            for name, each in self.prompts.items()
        ]
        return self.cacheable(prompts=prompts)

    def add_prompt(self, _: Request) -> Json:
        name = f"added_{next(self.serial)}"
        self.prompts = self.prompts | {name: Prompt("Came later", lambda _: [text(name)])}
        self.connection.announce_change("prompts")
        return result(text(name))

    def get_prompt(self, request: Request) -> Json:
        blocks = named(self.prompts, request.params["name"]).blocks(request)
        return {"messages": [{"role": "user", "content": block} for block in blocks]}

    def list_resources(self, _: Request) -> Json:
        resources = [
            {"uri": uri, "name": uri.removeprefix("test://"), "description": each["mimeType"]}
            for uri, each in RESOURCES.items()
        ]
        return self.cacheable(resources=resources)

    def read_resource(self, request: Request) -> Json:
        uri = request.params["uri"]
        if uri in RESOURCES:
            contents = RESOURCES[uri]
        elif found := re.fullmatch(r"test://template/([^/]+)/data", uri):
            contents = {"mimeType": "application/json", "text": json.dumps({"id": found[1]})}
        else:
            code = INVALID_PARAMS if self.connection.modern else LEGACY_RESOURCE_NOT_FOUND
            raise RpcError(code, "Resource not found", {"uri": uri})
        return self.cacheable(contents=[{"uri": uri, **contents}])

    def complete(self, request: Request) -> Json:
        if request.params["ref"]["type"] == "ref/prompt":
            named(self.prompts, request.params["ref"]["name"])
        values = [word for word in WORDS if word.startswith(request.params["argument"]["value"])]
        return {"completion": {"values": values, "total": len(values), "hasMore": False}}

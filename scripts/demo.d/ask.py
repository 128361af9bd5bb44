"""Asks one question through toolmux, streams the answer, and shows the tool calls behind it."""

import argparse
import json
import sys
from typing import Any

import openai

# What gets a call out of a model that was never trained on tools, and stops it rambling.
FORCE: dict[str, Any] = {
    "tool_choice": "required",
    "parallel_tool_calls": False,
    "temperature": 0,
    "max_tokens": 120,
}


def ask(model: str | None, question: str, options: dict[str, Any]) -> list[dict[str, Any]]:
    """Prints the answer as it arrives, and returns the calls that toolmux made for it."""
    client = openai.OpenAI()
    if model is None:
        listed = client.models.list().data
        if not listed:
            sys.exit("error: the upstream lists no model; check that it runs, or pass --model")
        model = listed[0].id
    print(f"Model:    {model}\nQuestion: {question}", flush=True)
    stream = client.chat.completions.create(
        model=model, messages=[{"role": "user", "content": question}], stream=True, **options
    )
    print("Answer:   ", end="")
    calls = []
    for chunk in stream:
        for choice in chunk.choices:
            print((choice.delta.content or "").replace("\n", "\n          "), end="", flush=True)
        calls += getattr(chunk, "toolmux", {}).get("calls", [])
    print()
    return calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="default: the first one listed")
    parser.add_argument("--force", action="store_true", help="make the model call a tool")
    parser.add_argument("question")
    args = parser.parse_args()
    try:
        calls = ask(args.model, args.question, FORCE if args.force else {})
    except openai.APIError as error:
        sys.exit(f"\nerror: {error.message}")

    for call in calls:
        print(f"\nOn the way, the model called {call['name']} {json.dumps(call['arguments'])}")
        print(f"Result ({call['status']}, {call['elapsed_ms']} ms): {call['result_preview']}")
    if not any(call["status"] == "ok" for call in calls):
        sys.exit("error: the model made no successful tool call; try one that is trained on tools")


if __name__ == "__main__":
    main()

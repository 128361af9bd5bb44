"""Scripts about files, whose effects and results a test can check for itself."""

import tempfile
import uuid
from pathlib import Path

from asking import script

READ = "mcp__files__read_text_file"
EDIT = "mcp__files__edit_file"
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}


class Secret:
    """A file's text, which the model can only know from a tool's result."""

    def __init__(self, folder):
        self.text = uuid.uuid4().hex
        self.path = Path(tempfile.mkdtemp(dir=folder)) / "secret.txt"
        self.path.write_text(self.text)
        self.read = (READ, {"path": self.path})


class Tally:
    """A file that gains a mark each time that the call `add` runs."""

    def __init__(self, folder):
        self.path = folder / "tally.txt"
        self.path.write_text("end")
        self.add = (EDIT, {"path": self.path, "edits": [{"oldText": "end", "newText": "|end"}]})

    @property
    def marks(self):
        return self.path.read_text().count("|")


def reading(secret):
    return script({"text": "Looking.", "calls": [secret.read]}, {"text": "I have read it."})


def recalling():
    return script({"text": "It said: $earlier"})


def mixing(secret, tally):
    """The client's call stands between two of ours."""
    calls = [secret.read, ("weather", {"city": "Oslo"}), tally.add]
    return script({"calls": calls}, {"text": "$results"})

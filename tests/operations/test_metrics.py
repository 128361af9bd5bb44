import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def metrics(daemon):
    rounds = [{"calls": [["mcp__s__echo", {}]]}, {"text": "Done."}]
    daemon.chat(rounds)
    return daemon.request("/metrics")


def test_promtool_has_no_complaint(metrics):
    command = ["promtool", "check", "metrics"]

    checked = subprocess.run(command, input=metrics, text=True, capture_output=True)

    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_the_rules_name_only_metrics_that_exist_and_the_manual_names_all(metrics):
    def named_in(path):
        return set(re.findall(r"\b(?:toolmux|process)_\w+", (ROOT / path).read_text()))

    served = set(re.findall(r"^# TYPE (\w+)", metrics, re.MULTILINE))

    assert set() < named_in("deploy/alerts.yaml") <= served
    assert named_in("docs/operations.md") == served

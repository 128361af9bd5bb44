import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fixture.stack import binary

HERE = Path(__file__).parent
ROOT = HERE.parents[2]


def obstacle():
    if os.geteuid() != 0:
        return "a throwaway `systemd --user` needs root"
    if not Path("/lib/systemd/systemd").exists() or not shutil.which("ip"):
        return "systemd and iproute2 are not both installed"
    if subprocess.run(["unshare", "--mount", "--net", "true"], capture_output=True).returncode:
        return "this container may not make namespaces"
    return None


def run_story(script, argument):
    if reason := obstacle():
        pytest.skip(reason)
    subprocess.run(
        [ROOT / "scripts/user-systemd", sys.executable, HERE / script, binary(), argument],
        env={"PATH": os.environ["PATH"], "PYTHONPATH": str(HERE.parent)},
        check=True,
    )


def test_the_unit_starts_reloads_and_survives_a_kill():
    run_story("under_systemd.py", ROOT / "systemd/toolmux.service")


def test_an_installed_service_has_the_shells_servers_path_and_variables():
    run_story("service_stories.py", "install")


def test_a_socket_starts_the_daemon_and_holds_connections_through_a_restart():
    run_story("service_stories.py", "activation")


def test_a_service_is_installed_from_any_path_and_where_the_manager_looks():
    run_story("service_stories.py", "odd_places")


def test_a_frozen_daemon_is_ended_without_a_core_and_shows_as_failing():
    run_story("service_stories.py", "failing")

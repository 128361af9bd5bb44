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


def test_the_unit_starts_reloads_and_survives_a_kill():
    if reason := obstacle():
        pytest.skip(reason)
    unit = ROOT / "systemd/toolmux.service"

    subprocess.run(
        [ROOT / "scripts/user-systemd", sys.executable, HERE / "under_systemd.py", binary(), unit],
        env={"PATH": os.environ["PATH"], "PYTHONPATH": str(HERE.parent)},
        check=True,
    )

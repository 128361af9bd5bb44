"""Builds toolmux and the rig, and installs the peers into a folder, never into the system."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FROM_PYPI = {
    "ferrogw": ["--only-binary", ":all:", "ferrogw==1.5.10"],
    "smg": ["--only-binary", ":all:", "smg==1.13.0"],
    "litellm": ["litellm[proxy]==1.108.22"],
}


class UnavailableError(Exception):
    """A program could not be built or installed."""


def rig() -> Path:
    return prebuilt("RIG_BIN") or cargo_build(ROOT / "benches/rig", "rig")


def gateway(peer: str, rig_binary: Path) -> Path:
    folder = Path(os.environ.get("PEERS_DIR") or ROOT / "target/peers").resolve() / peer
    match peer:
        case "direct" | "floor":
            return rig_binary
        case "toolmux":
            return prebuilt("TOOLMUX_BIN") or cargo_build(ROOT, "toolmux")
        case "nginx":
            return nginx(folder)
        case _:
            return from_pypi(peer, folder)


def prebuilt(variable: str) -> Path | None:
    if not (value := os.environ.get(variable)):
        return None
    if not (os.path.isfile(value) and os.access(value, os.X_OK)):
        raise UnavailableError(f"{variable} is {value}, which is not a program")
    return Path(value).resolve()


def cargo_build(crate: Path, binary: str) -> Path:
    options = ["--release", "--locked", "--message-format", "json-render-diagnostics"]
    messages = map(json.loads, run("cargo", "build", "--bin", binary, *options, cwd=crate))
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def from_pypi(peer: str, folder: Path) -> Path:
    if not (folder / "bin/pip").exists():
        run(sys.executable, "-m", "venv", folder)
    pip = [str(folder / "bin/python"), "-m", "pip", "--disable-pip-version-check"]
    run(*pip, "install", "--quiet", *FROM_PYPI[peer])
    return folder / "bin" / peer


def nginx(folder: Path) -> Path:
    """The package is unpacked, because installing it would start a service."""
    if installed := shutil.which("nginx"):
        return Path(installed)
    program = folder / "usr/sbin/nginx"
    if not program.exists():
        folder.mkdir(parents=True, exist_ok=True)
        run("apt-get", "download", "nginx", cwd=folder)
        for package in folder.glob("nginx_*.deb"):
            run("dpkg", "--extract", package, folder)
    if not program.exists():
        raise UnavailableError("this system's nginx package holds no program: install nginx")
    return program


def run(*argv: str | Path, cwd: Path | None = None) -> list[str]:
    try:
        return subprocess.check_output(argv, cwd=cwd, text=True).splitlines()
    except (OSError, subprocess.CalledProcessError) as error:
        raise UnavailableError(f"`{' '.join(map(str, argv))}` failed") from error

"""Prints the licences of everything that is linked into the static toolmux binary."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

NOTICE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
PREFACE = """\
The toolmux binary contains the Rust standard library (MIT OR Apache-2.0), the GNU C Library
(LGPL-2.1-or-later) and the crates below. To link it with another C library, build it from its
source with deploy/package.
"""


def output(command: str) -> str:
    return subprocess.check_output(command.split(), text=True)


def main() -> None:
    tree = output("cargo tree --locked --edges normal,no-proc-macro --prefix none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()[1:]}
    host = output("rustc --print host-tuple")
    metadata = output(f"cargo metadata --locked --format-version 1 --filter-platform {host}")

    print(PREFACE)
    crates_by_text = defaultdict(list)
    for crate in json.loads(metadata)["packages"]:
        if (crate["name"], f"v{crate['version']}") not in linked:
            continue
        print(f"{crate['name']} {crate['version']}: {crate['license']}")
        # Not only the top folder: a crate that bundles a C library keeps its licence beside it.
        for path in sorted(Path(crate["manifest_path"]).parent.rglob("*")):
            if NOTICE.match(path.name) and path.is_file() and path.suffix != ".rs":
                crates_by_text[path.read_text("utf-8", "replace").strip()].append(crate["name"])
    for text, crates in crates_by_text.items():
        print(f"\n{'=' * 80}\n{', '.join(dict.fromkeys(crates))}\n\n{text}")


if __name__ == "__main__":
    main()

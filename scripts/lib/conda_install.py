"""Installs a conda-forge package on a machine without micromamba, with conda's own library."""

import argparse
import asyncio
from pathlib import Path

import rattler


async def install(prefix: Path, downloads: Path, spec: str) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("downloads", type=Path)
    parser.add_argument("spec")
    args = parser.parse_args()
    asyncio.run(install(args.prefix, args.downloads, args.spec))


if __name__ == "__main__":
    main()

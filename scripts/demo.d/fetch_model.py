"""Puts NAME.gguf, a small model, in a folder unless one is there, and prints NAME."""

import argparse
import os
import shutil
import sys
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

import smollm2


def fetch_qwen3(downloads: Path) -> Path:
    say("Downloading Qwen3-0.6B, which is trained on tools (about 640 MB).")
    file = hub.hf_hub_download("Qwen/Qwen3-0.6B-GGUF", "Qwen3-0.6B-Q8_0.gguf", local_dir=downloads)
    return Path(file)


def fetch_smollm2(downloads: Path) -> Path:
    say("Downloading SmolLM2-135M-Instruct (about 270 MB).")
    for file in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        hub.hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", file, local_dir=downloads)
    converted = downloads / "converted.gguf"
    smollm2.convert(downloads, converted)
    return converted


BEST_FIRST = {"qwen3": fetch_qwen3, "smollm2": fetch_smollm2}


def say(text: str) -> None:
    print(text, file=sys.stderr)


def fetch(folder: Path) -> str:
    for name in BEST_FIRST:
        if (folder / f"{name}.gguf").exists():
            return name
    for name, download in BEST_FIRST.items():
        # Only a whole file gets the final name, so an interrupted run is safe to repeat.
        downloads = folder / f"{name}.downloads"
        try:
            os.replace(download(downloads), folder / f"{name}.gguf")
        except (HfHubHTTPError, LocalEntryNotFoundError) as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            say(f"It cannot be fetched: {cause}")
        else:
            shutil.rmtree(downloads)
            return name
    sys.exit("error: no model could be downloaded; name one of your own with --url")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    print(fetch(parser.parse_args().folder))


if __name__ == "__main__":
    main()

"""Runs the commands of docs/recipes.md as they are printed. It needs only the standard library.

As a program it takes a packtool, its manual's recipes.md and make-npu-pack, and uses tiny models.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from recipes import tiny_models
from support.hub_mock import Hub

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
WEIGHTS = "model.safetensors"
LABEL_COLUMNS = 14


@dataclass(frozen=True)
class Ingredients:
    packtool: Path
    npu_builder: Path
    model: Path
    lora: Path
    embedder: Path
    # The folder of llama.cpp's programs. Without it, the commands that run them are left out.
    llama_cpp: Path | None = None


def recipes_in(manual: Path) -> dict[str, list[str]]:
    """The commands under each heading."""
    sections = re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", manual.read_text(), re.MULTILINE | re.DOTALL)
    return {
        title: "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines()
        for title, text in sections
    }


def copy_files(source: Path, target: Path) -> Path:
    return Path(shutil.copytree(source, target, ignore=shutil.ignore_patterns(".*")))


def cache_model(hub: Hub, model: Path, home: Path) -> Path:
    """Publishes the model, lays it out as huggingface_hub's cache does, and gives its snapshot."""
    commit = hub.publish(REPOSITORY, model)
    entry = home / ".cache/huggingface/hub" / f"models--{REPOSITORY.replace('/', '--')}"
    for folder in ("blobs", "refs", f"snapshots/{commit}"):
        (entry / folder).mkdir(parents=True)
    (entry / "refs/main").write_text(commit)
    for name, blob in hub.repositories[REPOSITORY].commits[commit].items():
        shutil.copyfile(model / name, entry / "blobs" / (blob.sha256 or blob.git_id))
        (entry / "snapshots" / commit / name).symlink_to(f"../../blobs/{blob.sha256 or blob.git_id}")
    return entry / "snapshots" / commit


def cut(weights: Path) -> None:
    os.truncate(weights, weights.stat().st_size - 70_001)


def write_stock(ingredients: Ingredients, folder: Path) -> None:
    """An imitation of what `flm pull` leaves."""
    export = ["export", str(ingredients.model), "--to=q4nx", "--no-estimate", "--quiet", "-o", str(folder)]
    subprocess.run([ingredients.packtool, *export], check=True)
    config = json.loads((folder / "config.json").read_text())
    del config["q4nx_source"]
    (folder / "config.json").write_text(json.dumps(config | {"flm_version": "0.9.22", "addr_qk": 9216}))


def lay_out(ingredients: Ingredients, commands: str, hub: Hub, home: Path) -> None:
    """Makes what the commands name."""
    for name in ("model", "lora", "embedder"):
        (home / name).symlink_to(getattr(ingredients, name))
    if ".cache/" in commands:
        cut(cache_model(hub, ingredients.model, home) / WEIGHTS)
        cut(copy_files(ingredients.model, home / "download") / WEIGHTS)
    elif "hf://" in commands:
        hub.publish(REPOSITORY, ingredients.model)
    if "stock/" in commands:
        write_stock(ingredients, home / "stock")
        subprocess.run([ingredients.npu_builder, home / "amd-pack", "--from", ingredients.model], check=True)
    if "models/" in commands:
        (home / "models").mkdir()
        (home / "models/chat").symlink_to(ingredients.model)
        (home / "models/search").symlink_to(ingredients.embedder)


def is_too_wide(line: str) -> bool:
    """A name stays whole, so it may pass the edge if it follows only a label."""
    return len(line) > 80 and " " in line[LABEL_COLUMNS:].strip()


def run_in(home: Path, command: str, ingredients: Ingredients, hub: Hub) -> str:
    """What it prints on both streams. It must end as its comment says, or else with 0."""
    path = [ingredients.packtool.parent, "/usr/bin", "/bin", *filter(None, [ingredients.llama_cpp])]
    environment = hub.environment() | {"HOME": str(home), "PATH": os.pathsep.join(map(str, path))}
    done = subprocess.run(
        ["bash", "-c", command],
        cwd=home,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    stated = re.search(r"# exits with (\d)", command)
    if done.returncode != (int(stated[1]) if stated else 0):
        raise RuntimeError(f"`{command}` exited with {done.returncode}:\n{done.stdout[-4000:]}")
    if command.startswith("packtool ") and any(map(is_too_wide, done.stdout.splitlines())):
        raise RuntimeError(f"`{command}` printed a line of more than 80 columns:\n{done.stdout}")
    return done.stdout


def cook(commands: list[str], ingredients: Ingredients, home: Path) -> Iterator[tuple[str, str]]:
    """Gives each command that was run, with what it printed."""
    with Hub() as hub:
        lay_out(ingredients, "\n".join(commands), hub, home)
        for command in commands:
            if ingredients.llama_cpp or command.startswith("packtool "):
                yield command, run_in(home, command, ingredients, hub)


def main() -> None:
    packtool, manual, npu_builder = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        ingredients = Ingredients(packtool, npu_builder, *tiny_models.write_all(Path(scratch)))
        for title, commands in recipes_in(manual).items():
            home = Path(tempfile.mkdtemp(dir=scratch))
            count = len(list(cook(commands, ingredients, home)))
            print(f"{title}: ran {count} of {len(commands)} commands; any others need llama.cpp")


if __name__ == "__main__":
    main()

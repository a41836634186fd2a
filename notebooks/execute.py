"""Runs the notebooks, and fails if a cell does. The files here are left without outputs."""

import argparse
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from traitlets.config import Config

CELL_SECONDS = 600


def execute(notebook: nbformat.NotebookNode) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sockets = Config(KernelManager={"transport": "ipc", "ip": f"{folder}/kernel"})
        NotebookClient(notebook, timeout=CELL_SECONDS, config=sockets).execute()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="by default, all of them")
    parser.add_argument("--out", type=Path, help="a folder for copies with their outputs")
    arguments = parser.parse_args()
    for path in arguments.notebooks or sorted(Path(__file__).parent.glob("*.ipynb")):
        notebook, start = nbformat.read(path, as_version=4), time.monotonic()
        execute(notebook)
        print(f"{path.name}: {time.monotonic() - start:.0f} s", flush=True)
        if arguments.out:
            arguments.out.mkdir(parents=True, exist_ok=True)
            nbformat.write(notebook, arguments.out / path.name)


if __name__ == "__main__":
    main()

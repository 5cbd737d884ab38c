"""Install the last commit outside the checkout, and use it there as a newcomer would.

`python -m verification.installation [wheel] [git]` takes some minutes for each.
"""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
URL = f"git+{ROOT.as_uri()}"
#: For each extra, a command that needs it.
NEEDING = {
    "video": "supersim render foraging --frames 2 --out a.mp4",
    "export": "supersim export foraging --out page",
    "cluster": "supersim run birth-death --scheduler 127.0.0.1:8786 --out a.nc",
    "cuda": "supersim run birth-death --device cuda --out a.nc",
    "language": "python -c \"import supersim as ss; ss.words.LanguageModel('none').ask('Well?')\"",
    "pettingzoo": 'python -c "import supersim as ss; '
    "ss.brains.environment(ss.scenarios.load('foraging'), 'intake')\"",
}


def check(source: str, folder: Path) -> None:
    venv.create(folder / "venv", with_pip=True)
    settings = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
    settings["PATH"] = f"{folder / 'venv/bin'}{os.pathsep}{settings['PATH']}"
    settings["SUPERSIM_CACHE"] = str(folder / "kernels")

    def run(line: str, extra: str = "") -> None:
        start = time.monotonic()
        done = subprocess.run(
            line, shell=True, cwd=folder, env=settings, capture_output=True, text=True
        )
        is_well = (
            f"pip install 'supersim[{extra}]'" in done.stderr if extra else not done.returncode
        )
        if not is_well:
            raise SystemExit(f"{line}\n{done.stdout}{done.stderr}")
        print(f"{source:5} {time.monotonic() - start:4.0f} s  {line}", flush=True)

    if source == "wheel":
        run(f"pip wheel --quiet --no-deps '{URL}'")
    wanted = "supersim-*.whl" if source == "wheel" else f"'{URL}'"
    run(f"pip install --quiet -c '{ROOT / 'constraints.txt'}' {wanted}")
    run("supersim demo && test -s out/report.html && test -s out/results.nc")
    run("supersim run valley --duration '2 year' --replicates 2 --out valley.nc")
    run("supersim render valley --renderer diffusion --frames 4 --out valley.gif")
    for extra, line in NEEDING.items():
        run(line, extra)
    print(f"{source:5} supersim serve gave {len(_served(folder, settings)):,} bytes")


def _served(folder: Path, settings: dict[str, str]) -> bytes:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [str(folder / "venv/bin/supersim"), "serve", "valley", "--port", str(port)]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, cwd=folder, env=settings, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        return direct.open(f"http://127.0.0.1:{port}").read()
                time.sleep(0.5)
        finally:
            server.terminate()
    raise SystemExit("supersim serve ended before it answered.")


if __name__ == "__main__":
    for source in sys.argv[1:] or ("wheel", "git"):
        with tempfile.TemporaryDirectory() as folder:
            check(source, Path(folder))

"""The systems that turnfleet is measured against, and an environment under .tools/ for each durable one."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[1] / ".tools"
SDK = ["sdk", "--env", "EAGER=1", "--env", "THREAD=0"]
DURABLE = {
    "arq": ["arq==0.28.0", "hiredis"],
    "langgraph": [
        "langgraph==1.3.6",
        "langchain",
        "langchain-anthropic",
        "langgraph-checkpoint-postgres",
        "psycopg[binary,pool]",
    ],
    "dbos": ["dbos==3.9.0", "pydantic-ai-slim[anthropic,dbos]==2.85.0"],
}


def environment() -> dict[str, str]:
    """Debian keeps PostgreSQL's server programs off PATH."""
    path = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    return os.environ | {"PATH": os.pathsep.join(path), "PYTHONDONTWRITEBYTECODE": "1"}


def arguments(peer: str) -> list[str]:
    """How to name a peer to the yardstick. A durable one is installed first, unless it has been."""
    if peer == "sdk":
        return SDK
    if peer != "arq" and not shutil.which("initdb", path=environment()["PATH"]):
        sys.exit(f"{peer} needs PostgreSQL: install it, or leave {peer} out with --peers")
    folder = TOOLS / f"peer-{peer}"
    python, installed = folder / "bin/python", folder / "installed.txt"
    packages = [*DURABLE[peer], "uvloop", f"anthropic[aiohttp]=={version('anthropic')}"]
    if not installed.exists() or installed.read_text().split() != packages:
        print(f"installing {peer} into {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *packages], check=True
        )
        installed.write_text("\n".join(packages))
    return [peer, "--python", str(python)]

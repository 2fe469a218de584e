"""The programs that `make test-deploy` installs."""

import subprocess

from tests.support.processes import ROOT

BIN = ROOT / ".tools/kubernetes/bin"


def run(*command, **options):
    """What it prints. It must succeed."""
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout

"""Runs the generator with other settings, in a new process, since it reads them on import."""

import subprocess
import sys
from pathlib import Path

SCRIPT = """
from pathlib import Path
from deploy.generate import settings
vars(settings).update({changes!r})
from deploy.generate.__main__ import main
main([], Path({root!r}))
"""


def attempt(root, **changes):
    command = [sys.executable, "-c", SCRIPT.format(changes=changes, root=str(root))]
    checkout = Path(__file__).parents[2]
    return subprocess.run(command, cwd=checkout, capture_output=True, text=True, timeout=120)


def deploy_folder(root, **changes):
    done = attempt(root, **changes)
    assert done.returncode == 0, done.stderr
    return root / "deploy"

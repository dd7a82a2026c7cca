"""Running a step, and stating what it showed."""

import os
import subprocess
import sys
from pathlib import Path

from deploy.pack import ROOT

SMALL_RECIPE = ROOT / "tests" / "small.toml"


def run(*command: object, cwd: Path | None = None, code: int = 0, **variables: object) -> str:
    """All that `command` printed. Any other exit code than `code` ends the check."""
    words = [str(word) for word in command]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(words, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != code:
        sys.exit(f"{done.stdout}\nFAILED: exit code {done.returncode} from {' '.join(words)}")
    return done.stdout


def require(holds: bool, claim: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {claim}")
    print(f"ok: {claim}", flush=True)


def new_environment(folder: Path, *requirements: object) -> Path:
    """The bin folder of a new virtual environment."""
    run(sys.executable, "-m", "uv", "venv", "--python", sys.executable, folder)
    if requirements:
        run(sys.executable, "-m", "uv", "pip", "install", "--python", folder, *requirements)
    return folder / "bin"

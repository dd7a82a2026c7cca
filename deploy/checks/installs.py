"""Install outside the checkout with pip, as users do, and run each install from an empty folder.

The git install takes the last commit. The cluster's Spark is 3.5, from PyPI.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from deploy.checks.steps import SMALL_RECIPE, new_environment, require, run
from deploy.pack import ROOT
from sparkgenre.cli import synthetic

_VERSION = "import pyspark; print(pyspark.__version__)"


def pip_install(programs: Path, requirement: object, **variables: object) -> None:
    pip = (sys.executable, "-m", "pip", "--python", programs / "python")
    run(*pip, "install", "--no-compile", requirement, cwd=programs, **variables)


def tags_library(folder: Path, *command: object, **variables: object) -> bool:
    """Whether `command`, given `tag`'s arguments, tags every track."""
    empty = Path(mkdtemp(dir=folder))
    arguments = (folder / "library", "--model", folder / "model", "--table", "tags", "--summary", "summary.json")
    run(*command, *arguments, cwd=empty, **variables)
    return json.loads((empty / "summary.json").read_text())["by_status"] == {
        "ok": len(list(folder.glob("library/*/*")))
    }


def check_alone(folder: Path, name: str, requirement: object) -> None:
    programs = new_environment(folder / name)
    pip_install(programs, requirement)
    sparkgenre, empty = programs / "sparkgenre", Path(mkdtemp(dir=folder))
    require("unseen track" in run(sparkgenre, "demo", cwd=empty), f"the {name} install runs the demo")
    if not (folder / "model").exists():
        run(sparkgenre, "train", "library", "--labels=folders", "--recipe", SMALL_RECIPE, "--model=model", cwd=folder)
    require(tags_library(folder, sparkgenre, "tag"), f"the {name} install tags a library")


def check_beside_spark(folder: Path, wheel: Path) -> None:
    programs = new_environment(folder / "cluster", "pyspark==3.5.*")
    before = run(programs / "python", "-c", _VERSION)
    pip_install(programs, wheel)
    require(run(programs / "python", "-c", _VERSION) == before, f"pip's PySpark {before.strip()} stays")
    require(tags_library(folder, programs / "sparkgenre", "tag"), "it tags a library")

    # pip cannot see a Spark that is only under SPARK_HOME, so the wheel's install has a PySpark 4 of its own.
    home, programs = next(folder.glob("cluster/lib/*/site-packages/pyspark")), folder / "wheel" / "bin"
    spark = {"SPARK_HOME": home, "PYSPARK_PYTHON": programs / "python", "SPARK_LOCAL_IP": "127.0.0.1"}
    job = folder / "job.py"
    job.write_text(
        f"import pyspark\nassert pyspark.__version__ == {before.strip()!r}\n{(ROOT / 'jobs/tag.py').read_text()}"
    )
    require(tags_library(folder, home / "bin/spark-submit", job, **spark), "spark-submit uses SPARK_HOME's PySpark")
    command = (programs / "sparkgenre", "tag", "--timeline")  # without which so few tracks would start no Spark
    require(tags_library(folder, *command, **spark), "the command tags with SPARK_HOME set")


def main() -> None:
    with TemporaryDirectory(prefix="sparkgenre-installs-") as scratch:
        folder = Path(scratch)
        synthetic.write_library(folder / "library", range(5))
        run(sys.executable, "-m", "uv", "build", "--out-dir", folder, ROOT)  # the wheel is built from the sdist
        wheel = next(folder.glob("*.whl"))
        check_alone(folder, "wheel", wheel)
        check_alone(folder, "git", f"git+{ROOT.as_uri()}")
        check_beside_spark(folder, wheel)


if __name__ == "__main__":
    main()

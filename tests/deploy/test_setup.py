import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from deploy import java

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("spark", ["3.5", "4"])
def test_a_lock_file_pins_every_dependency_within_its_bounds_and_names_no_place(spark):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    groups = [*project["project"]["optional-dependencies"].values(), *project["dependency-groups"].values()]
    wanted = [Requirement(text) for group in [project["project"]["dependencies"], *groups] for text in group]
    lock = (ROOT / "locks" / f"spark-{spark}.txt").read_text()
    assert "/" not in lock
    assert f"\npyspark=={spark}." in lock
    for requirement in (each for each in wanted if each.name != "sparkgenre"):
        pins = re.findall(rf"^{requirement.name}==(\S+)", lock, re.MULTILINE)
        assert pins, f"run `make lock` for {requirement}"
        assert all(pin in requirement.specifier for pin in pins), f"run `make lock` for {requirement}"


@pytest.mark.parametrize(
    ("banner", "major"),
    [
        ('openjdk version "17.0.15" 2025-04-15', 17),
        ('Picked up JAVA_TOOL_OPTIONS: -Xmx1g\nopenjdk version "21" 2023-09-19', 21),
        ("Unable to locate a Java Runtime.", None),
    ],
)
def test_the_java_under_java_home_is_the_one_judged(tmp_path, monkeypatch, banner, major):
    program = tmp_path / "bin" / "java"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\necho '{banner}' >&2\n")
    program.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert java.found_version() == major


def test_a_java_home_without_java_counts_as_none(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert java.found_version() is None


def test_an_installed_java_reaches_python_and_the_launcher_whatever_its_path(tmp_path):
    home = tmp_path / "it's my $HOME"
    (tmp_path / "pyspark").mkdir()
    java.use(home, tmp_path)
    python = [sys.executable, "-c", "import os, site; site.addsitedir('.'); print(os.environ['JAVA_HOME'])"]
    launcher = ["sh", "-c", '. pyspark/conf/spark-env.sh; echo "$JAVA_HOME"']
    for command in (python, launcher):
        assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == str(home)

import os
import subprocess
from pathlib import Path

import pytest
import yaml

from sparkgenre.cli.arguments import parser

ROOT = Path(__file__).parents[2]


@pytest.fixture
def submit_yarn(tmp_path):
    """Run the script against a spark-submit that prints its arguments."""
    (tmp_path / "spark-submit").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "spark-submit").chmod(0o755)
    environment = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    return lambda *arguments: subprocess.run(
        [ROOT / "deploy" / "submit-yarn.sh", *arguments], env=environment, cwd=tmp_path, capture_output=True, text=True
    )


def test_the_yarn_script_passes_the_archive_the_properties_and_arguments_as_given(submit_yarn):
    given = submit_yarn("tag", "s3://bucket/my music/*", "--model", "$model").stdout.splitlines()
    assert given[-4:] == [str(ROOT / "jobs" / "tag.py"), "s3://bucket/my music/*", "--model", "$model"]
    assert given[given.index("--archives") + 1] == f"{ROOT}/dist/environment.tar.gz#environment"
    assert given[given.index("spark.task.cpus=1") - 1] == "--conf"


@pytest.mark.parametrize("arguments", [[], ["tga"]])
def test_the_yarn_script_refuses_a_missing_or_unknown_command(submit_yarn, arguments):
    done = submit_yarn(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert "usage" in done.stderr


def test_the_kubernetes_job_gives_arguments_that_sparkgenre_takes():
    job = yaml.safe_load((ROOT / "deploy" / "kubernetes.yaml").read_text())["spec"]["jobTemplate"]
    [container] = job["spec"]["template"]["spec"]["containers"]
    assert parser().parse_args(container["args"]).command == "tag"


def test_the_dockerfile_copies_files_that_exist():
    lines = (ROOT / "deploy" / "Dockerfile").read_text().splitlines()
    sources = [source for line in lines if line.startswith("COPY") for source in line.split()[1:-1]]
    assert sources
    assert [source for source in sources if not (ROOT / source).exists()] == []

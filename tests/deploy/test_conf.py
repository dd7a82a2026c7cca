import json
from pathlib import Path

import pytest

CONF = Path(__file__).parents[2] / "conf"


@pytest.mark.parametrize(
    ("file", "options"), [("laptop.conf", []), ("cluster.conf", ["--master", "local-cluster[1,4,1024]"])]
)
def test_spark_submit_tags_with_the_shipped_properties(spark_submit, model, unseen, tmp_path, file, options):
    summary = tmp_path / "summary.json"
    arguments = (unseen, "--model", model, "--table", tmp_path / "tags", "--summary", summary, "--limit", 1)
    job = spark_submit(["--properties-file", CONF / file, *options], "tag", *arguments, SPARK_LOCAL_IP="127.0.0.1")
    printed = job.communicate(timeout=300)[0]
    assert job.returncode == 0, printed
    assert "Ignoring non-Spark config" not in printed
    assert json.loads(summary.read_text())["by_status"] == {"ok": 1}

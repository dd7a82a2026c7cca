"""Tag every night, then compact the table. Needs Airflow 3, and workers that can run deploy/submit-yarn.sh."""

import shlex
from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

SUBMIT = "/opt/sparkgenre/deploy/submit-yarn.sh"
LIBRARY, MODEL, TABLE = "s3://my-bucket/music", "s3://my-bucket/model", "s3://my-bucket/tags"
SUMMARY = "s3://my-bucket/summaries/{{ ti.id }}.json"


def submit(command: str, *arguments: str) -> BashOperator:
    return BashOperator(task_id=command, bash_command=shlex.join([SUBMIT, command, *arguments]))


with DAG(
    "sparkgenre",
    schedule="0 2 * * *",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,  # one run tags whatever is due, however many were missed
    max_active_runs=1,
    default_args={"retries": 2, "retry_delay": timedelta(minutes=10)},  # a retry carries on from the last commit
) as dag:
    submit("tag", LIBRARY, "--model", MODEL, "--table", TABLE, "--summary", SUMMARY) >> submit("compact", TABLE)

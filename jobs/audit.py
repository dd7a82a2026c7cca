"""spark-submit [Spark options] jobs/audit.py, with the arguments of `sparkgenre audit`."""

from sparkgenre.cli import job

if __name__ == "__main__":
    job("audit")

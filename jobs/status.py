"""spark-submit [Spark options] jobs/status.py, with the arguments of `sparkgenre status`."""

from sparkgenre.cli import job

if __name__ == "__main__":
    job("status")

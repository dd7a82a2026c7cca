"""spark-submit [Spark options] jobs/rollback.py, with the arguments of `sparkgenre rollback`."""

from sparkgenre.cli import job

if __name__ == "__main__":
    job("rollback")

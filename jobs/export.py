"""spark-submit [Spark options] jobs/export.py, with the arguments of `sparkgenre export`."""

from sparkgenre.cli import job

if __name__ == "__main__":
    job("export")

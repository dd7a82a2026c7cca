"""spark-submit [Spark options] jobs/compact.py, with the arguments of `sparkgenre compact`."""

from sparkgenre.cli import job

if __name__ == "__main__":
    job("compact")

"""spark-submit [Spark options] jobs/extract.py, with the arguments of `sparkgenre extract`."""

from sparkgenre.cli import job

if __name__ == "__main__":
    job("extract")

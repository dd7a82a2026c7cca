"""spark-submit [Spark options] jobs/fit.py, with the arguments of `sparkgenre fit`."""

from sparkgenre.cli import job

if __name__ == "__main__":
    job("fit")

"""spark-submit [Spark options] jobs/learn.py, with the arguments of `sparkgenre learn`."""

from sparkgenre.cli import job

if __name__ == "__main__":
    job("learn")

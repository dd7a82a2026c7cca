"""spark-submit [Spark options] jobs/train.py, with the arguments of `sparkgenre train`."""

from sparkgenre.cli import job

if __name__ == "__main__":
    job("train")

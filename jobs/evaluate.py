"""spark-submit [Spark options] jobs/evaluate.py, with the arguments of `sparkgenre evaluate`."""

from sparkgenre.cli import job

if __name__ == "__main__":
    job("evaluate")

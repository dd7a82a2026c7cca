"""spark-submit [Spark options] jobs/encode.py, with the arguments of `sparkgenre encode`."""

from sparkgenre.cli import job

if __name__ == "__main__":
    job("encode")

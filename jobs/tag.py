"""spark-submit [Spark options] jobs/tag.py, with the arguments of `sparkgenre tag`."""

from sparkgenre.cli import job

if __name__ == "__main__":
    job("tag")

"""spark-submit [Spark options] jobs/compare.py, with the arguments of `sparkgenre compare`."""

from sparkgenre.cli import job

if __name__ == "__main__":
    job("compare")

"""Finding or starting a Spark session. PySpark is imported only then, as many runs need none."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from sparkgenre.errors import InputError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# The JVM only hands out tasks, so its optimising compiler takes more CPU time than it ever gives back.
_LIGHT_JVM = "-XX:TieredStopAtLevel=1"


def submitted() -> bool:
    """Whether spark-submit started this process, and so chose the master and the resources."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def callers_session() -> "SparkSession | None":
    """The session that this program already has, in any thread."""
    if "pyspark" not in sys.modules:
        return None
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        return None


def would_start_locally() -> bool:
    """Whether nobody has chosen a Spark, so that `new_session` would start one on this machine."""
    return not (submitted() or os.environ.get("SPARK_REMOTE") or callers_session())


def new_session() -> "SparkSession":
    """A session on the Connect server that SPARK_REMOTE names, on spark-submit's cluster, or else on this machine."""
    from pyspark.sql import SparkSession

    remote = os.environ.get("SPARK_REMOTE")
    builder = SparkSession.builder.appName("sparkgenre")
    if remote and not all(map(find_spec, ("grpc", "grpc_status"))):
        raise InputError("SPARK_REMOTE is set, and Spark Connect's client needs: pip install 'sparkgenre[connect]'")
    if remote and not remote.startswith(("sc://", "local")):
        raise InputError("SPARK_REMOTE must be a Spark Connect address, such as sc://host:15002")
    if remote and remote.startswith("sc://"):
        return builder.getOrCreate()
    settings = {
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": os.environ.get("SPARKGENRE_SPARK_LOG", "FATAL"),
    }
    if not submitted():
        _prepare_local_jvm()
        settings["spark.ui.enabled"] = "false"
        options = _LIGHT_JVM
        if (logging := Path(__file__).with_name("log4j2.properties")).is_file():  # Java cannot read it in a zip
            options += f" -Dlog4j2.configurationFile={logging.as_uri()}"
        settings["spark.driver.defaultJavaOptions"] = options
        settings |= {"spark.connect.grpc.binding.address": "127.0.0.1"} if remote else {"spark.master": "local[*,4]"}
    return builder.config(map=dict(settings)).getOrCreate()


def _prepare_local_jvm() -> None:
    import pyspark

    if not shutil.which(os.path.join(os.environ["JAVA_HOME"], "bin", "java") if os.getenv("JAVA_HOME") else "java"):
        raise InputError("Spark needs Java 17, and none was found through JAVA_HOME or PATH")
    if Path(pyspark.__file__).with_name("jars").is_dir():
        os.environ.pop("SPARK_HOME", None)  # pip's PySpark cannot drive another version's JVM
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")  # a local run has no reason to listen on the network

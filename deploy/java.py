"""Give this virtual environment a Java of its own, unless the machine's suits its Spark."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
from importlib.metadata import version
from pathlib import Path

SUITABLE = {"3": {17}, "4": {17, 21}}  # by Spark's major version; 3.5's Arrow fails on Java 21


def found_version() -> int | None:
    """The major version of the Java that Spark's launcher would pick."""
    java = Path(home, "bin", "java") if (home := os.environ.get("JAVA_HOME")) else "java"
    try:
        banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    except OSError:
        return None
    found = re.search(r'version "(\d+)', banner)
    return int(found[1]) if found else None


def use(java_home: Path, site_packages: Path) -> None:
    """Set JAVA_HOME for the environment's Python and its spark-submit, and for nothing else on the machine."""
    (site_packages / "sparkgenre-java.pth").write_text(f"import os; os.environ['JAVA_HOME'] = {str(java_home)!a}\n")
    settings = site_packages / "pyspark" / "conf"
    settings.mkdir(exist_ok=True)
    (settings / "spark-env.sh").write_text(f"export JAVA_HOME={shlex.quote(str(java_home))}\n")


def main() -> None:
    if found_version() in SUITABLE[version("pyspark").partition(".")[0]]:
        return
    from deploy import conda_forge

    folder = Path(sys.prefix, "java")
    print(f"No suitable Java was found; installing conda-forge's OpenJDK 17 in {folder}", flush=True)
    conda_forge.install(["openjdk=17"], folder)
    use(folder / "lib" / "jvm", Path(sysconfig.get_path("purelib")))


if __name__ == "__main__":
    main()

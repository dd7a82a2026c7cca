"""Programs that PyPI does not have, installed from conda-forge without conda.

python -m deploy.conda_forge FOLDER PACKAGE...
"""

import asyncio
import sys
from pathlib import Path

import rattler

OLDEST_GLIBC = "2.28"  # what the wheels of NumPy, PyArrow and PyAV ask for


def install(packages: list[str], folder: Path, *, linux: str | None = None) -> None:
    """Install for this machine, or for any `linux` of that platform, such as "linux-aarch64"."""

    async def solve_and_install() -> None:
        platform = rattler.Subdir(linux) if linux else rattler.Subdir.current()
        machine = _oldest_linux() if linux else rattler.VirtualPackage.detect()
        records = await rattler.solve(
            ["conda-forge"], packages, platforms=[platform, "noarch"], virtual_packages=machine
        )
        await rattler.install(records, folder, platform=platform, show_progress=False)

    asyncio.run(solve_and_install())


def _oldest_linux() -> list[rattler.GenericVirtualPackage]:
    versions = {"__glibc": OLDEST_GLIBC, "__linux": "4.18", "__unix": "0"}
    return [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in versions.items()
    ]


if __name__ == "__main__":
    install(sys.argv[2:], Path(sys.argv[1]))

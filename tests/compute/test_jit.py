import importlib
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from sparkgenre.compute import jit

PROGRAM = """
import sys, numpy as np
from sparkgenre.classifiers.hik import HikSvm
model = HikSvm.fit(np.random.default_rng(0).random((200, 77), np.float32), np.arange(200) % 4)
sys.stdout.buffer.write(model.tables.tobytes())
"""


def test_a_first_run_gives_the_numbers_of_later_ones(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    compiled, cached = (subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment) for _ in range(2))
    assert any(tmp_path.rglob("*.nbc"))
    assert compiled == cached


SQUARES = """
import sys, numba, numpy as np
from sparkgenre.compute.jit import kernel
if sys.argv[1] == "after":
    numba.njit(lambda x: x**2, error_model="numpy")(np.float32(1))  # as importing librosa does on a new installation

@kernel
def power(pairs, out):
    for index in range(len(out)):
        out[index] = pairs[index].real ** 2 + pairs[index].imag ** 2

power(np.random.default_rng(0).random(200, np.float32).view(np.complex64), out := np.empty(100, np.float32))
sys.stdout.buffer.write(out.tobytes())
"""


def test_a_kernels_numbers_do_not_depend_on_what_was_compiled_before():
    first, after = (subprocess.check_output([sys.executable, "-c", SQUARES, when]) for when in ("first", "after"))
    assert first == after


USER = """
from sparkgenre.compute.jit import kernel
from parts.plain import SCALE
from parts.steps import step

@kernel
def run(x):
    return step(x) * SCALE
"""
STEPS = "from sparkgenre.compute.jit import inlined\n@inlined\ndef step(x):\n    return x + {}\n"


def test_the_cache_follows_inlined_code_and_constants_and_nothing_else(tmp_path, monkeypatch):
    (tmp_path / "parts").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def result_and_cache_hits(**files):
        for name, source in files.items():
            (tmp_path / "parts" / f"{name}.py").write_text(source)
        for name in ("parts", "parts.user", "parts.steps", "parts.plain"):
            sys.modules.pop(name, None)
        run = importlib.import_module("parts.user").run
        return run(1), run.stats.cache_hits.total()

    assert result_and_cache_hits(user=USER, steps=STEPS.format(1), plain="SCALE = 10") == (20, 0)
    assert result_and_cache_hits(plain="SCALE = 10  # edited") == (20, 1)
    assert result_and_cache_hits(steps=STEPS.format(22)) == (230, 0)
    assert result_and_cache_hits(plain="SCALE = 100") == (2300, 0)


def test_a_kernel_in_a_zip_runs_with_no_writable_cache(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("zipped.py", "from sparkgenre.compute.jit import kernel\n@kernel\ndef one():\n    return 1\n")
    monkeypatch.syspath_prepend(tmp_path / "code.zip")
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    assert importlib.import_module("zipped").one() == 1


def test_with_no_writable_folder_librosa_loads_and_kernels_are_cached_in_tmpdir(tmp_path):
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        for name in ("__init__.py", "compute/__init__.py", "compute/jit.py"):
            archive.write(Path(jit.__file__).parents[1] / name, f"sparkgenre/{name}")
    # Root can write anywhere, so Numba is told not to try the folder that librosa is installed in.
    settings = {"TMPDIR": str(tmp_path), "XDG_CACHE_HOME": os.devnull, "PYTHONPATH": str(tmp_path / "code.zip")}
    settings["NUMBA_CACHE_LOCATOR_CLASSES"] = "UserProvidedCacheLocator,UserWideCacheLocator"
    program = "import sparkgenre.compute.jit, librosa.core.notation"
    subprocess.run([sys.executable, "-c", program], env=settings, cwd=tmp_path, check=True)
    assert any(tmp_path.glob("sparkgenre-numba-*/*"))

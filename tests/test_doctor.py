import re
from importlib import metadata

from sampan.core.system import usable_cpus
from tests.ranking.job.feed import run


def test_it_shows_the_machine_and_what_a_missing_extra_needs(monkeypatch, tmp_path):
    def version(name, real=metadata.version):
        if name == "uvicorn":
            raise metadata.PackageNotFoundError(name)
        return "0.1" if name == "mpi4py" else real(name)

    (tmp_path / "entry").write_bytes(bytes(3_000_000))
    monkeypatch.setattr(metadata, "version", version)
    monkeypatch.setenv("SAMPAN_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path.parent / "pocl"))
    shown = dict(re.findall(r"^  (\S+) +(.*)", run("doctor").stdout, re.MULTILINE))
    assert shown["serve"] == "lacks uvicorn. Run: pip install 'sampan[serve]'"
    assert shown["mpi"].startswith("lacks mpi4py>=") and shown["tensorboard"] == "installed"
    assert shown["code"] == f"{tmp_path}, 3 MB"
    assert shown["threads"].startswith(f"{usable_cpus()}, ")
    assert {"features", "kernels"} < shown.keys() and {"gpu", "gpu:0"} & shown.keys()

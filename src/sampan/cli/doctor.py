"""`sampan doctor`: what this machine gives sampan, and what to install for the rest."""

import os
import platform
from collections import defaultdict
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from sampan.cli.listing import show
from sampan.core.errors import SampanError
from sampan.core.system import cache_folder, usable_cpus

Row = tuple[str, str]

FEATURES = "avx2 fma f16c avx512f avx512bf16 avx512vnni avxvnni amx-tile neon dotprod i8mm bf16"
FOR_CONTRIBUTORS = "dev"


def doctor() -> None:
    """Show the CPU, threads, devices and caches, and what to install for each missing extra."""
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    print(f"sampan {metadata.version('sampan')}, {system}\n")
    for title, rows in (
        ("CPU", _cpu),
        ("Devices", _devices),
        ("Caches", _caches),
        ("Extras", _extras),
    ):
        show(title, list(rows()))


def _cpu() -> Iterator[Row]:
    import llvmlite.binding as llvm

    from sampan.devices.cpu.isa import choose

    features = llvm.get_host_cpu_features()
    yield "model", llvm.get_host_cpu_name()
    yield "features", " ".join(filter(features.get, FEATURES.split())) or "none that sampan uses"
    try:
        isa = choose()
    except SampanError as error:
        yield "kernels", str(error)
    else:
        forced = ", as SAMPAN_ISA says" * bool(os.environ.get("SAMPAN_ISA"))
        yield "kernels", f"{isa.name}{forced}"
        dots = "has its dot product" if isa.multiplies_pairs else "saves memory, but no arithmetic"
        yield "bfloat16", dots
    yield "threads", f"{usable_cpus()}, of the host's {os.cpu_count()} CPUs"


def _devices() -> Iterator[Row]:
    from sampan.devices.plugins import descriptions, installed

    yield "default", os.environ.get("SAMPAN_DEVICE") or "cpu"
    for kind in installed():
        try:
            yield from ((f"{kind}:{n}", name) for n, name in enumerate(descriptions(kind)))
        except SampanError as error:
            yield kind, f"none: {error}"


def _caches() -> Iterator[Row]:
    from sampan.text.hub import hub_caches

    models = [("models", cache) for cache in hub_caches()]
    for name, folder in ("code", cache_folder()), *models:
        files = (Path(top, x) for top, _, names in os.walk(folder) for x in names)
        size = sum(file.lstat().st_size for file in files)
        can_write = os.access(_nearest(folder.absolute()), os.W_OK | os.X_OK)
        state = "" if can_write else "; read only (SAMPAN_CACHE_DIR chooses where new files go)"
        yield name, f"{folder}, {size / 1e6:,.0f} MB{state}"


def _nearest(path: Path) -> Path:
    return next(x for x in (path, *path.parents) if os.access(x, os.F_OK))


def _extras() -> Iterator[Row]:
    from packaging.requirements import Requirement

    extras = metadata.metadata("sampan").get_all("Provides-Extra") or ()
    lacking = defaultdict(list)
    for needed in map(Requirement, metadata.requires("sampan") or ()):
        try:
            found = metadata.version(needed.name)
        except metadata.PackageNotFoundError:
            found = None
        if needed.marker and not (found and needed.specifier.contains(found, prereleases=True)):
            for extra in (x for x in extras if needed.marker.evaluate({"extra": x})):
                lacking[extra].append(f"{needed.name}{needed.specifier}" if found else needed.name)
    for extra in (x for x in extras if x != FOR_CONTRIBUTORS):
        remedy = f"lacks {', '.join(lacking[extra])}. Run: pip install 'sampan[{extra}]'"
        yield extra, remedy if lacking[extra] else "installed"

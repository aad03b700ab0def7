"""What differs between operating systems: usable CPUs, the cache folder, atomic saves, fork."""

import math
import os
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO


class Share:
    cpus: float = math.inf  # This worker's, where a host has several.


def usable_cpus() -> int:
    """The CPUs that this process may really use: its affinity, capped by its quota and share."""
    if hasattr(os, "sched_getaffinity"):
        allowed = len(os.sched_getaffinity(0))
    else:
        allowed = os.cpu_count() or 1
    return max(1, math.ceil(min([allowed, Share.cpus, *cgroup_quotas()])))


def local_rank() -> int:
    """How many workers on this host come before this one, as the launcher says."""
    names = "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"
    return next((int(os.environ[name]) for name in names if name in os.environ), 0)


def cgroup_quotas(root: Path = Path("/")) -> Iterator[float]:
    """The CPU quota of this process's cgroup and of each one above it, in either version."""
    mount = root / "sys/fs/cgroup"
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            group = Path(name.lstrip("/"))
            for level in (group, *group.parents):
                # "max" and -1 both mean that there is no quota.
                with suppress(OSError, ValueError):
                    text = " ".join((mount / controllers / level / f).read_text() for f in files)
                    quota, period = map(int, text.split())
                    if quota > 0:
                        yield quota / period


@cache
def last_cache_bytes() -> int | None:
    """The size of the CPU's third level of cache, where the system tells it."""
    with suppress(OSError, ValueError):
        size = Path("/sys/devices/system/cpu/cpu0/cache/index3/size").read_text()
        return int(size.strip().removesuffix("K")) << 10
    return None


@cache
def arm_features(root: Path = Path("/")) -> list[str]:
    """What Linux says of an ARM CPU. Any other has no such line."""
    with suppress(OSError, StopIteration), (root / "proc/cpuinfo").open() as lines:
        return next(x for x in lines if x.startswith("Features")).partition(":")[2].split()
    return []


def cache_folder() -> Path:
    """Where compiled code is kept: `SAMPAN_CACHE_DIR`, or `sampan` in the user's cache folder."""
    if chosen := os.environ.get("SAMPAN_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "sampan"  # noqa: PTH111 - Path.home() raises for a user without one.


def moved_cache(name: str) -> Path | None:
    """Where a library is to keep its cache, if `SAMPAN_CACHE_DIR` says."""
    return cache_folder() / name if os.environ.get("SAMPAN_CACHE_DIR") else None


@contextmanager
def atomic_write(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A file that replaces `path` only if the block ends well. `durable` survives a power cut."""
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("w+b") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    if durable and os.name == "posix":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def after_fork(reset: Callable[[], None]) -> None:
    """Call `reset` in each forked child, which inherits neither threads nor a use for locks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


def hold_across_fork(lock: Any) -> None:
    """Make a fork wait for `lock`, so that the child never finds it held by a thread it lacks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )


# A fork takes the newest lock first. This one is taken under others, so it must be the oldest,
# and cannot wait to be made until a compiler is imported.
compiling = threading.RLock()
hold_across_fork(compiling)

"""Finding drivers, ours among them, in the entry-point group `sampan.devices`."""

from importlib.metadata import EntryPoint, entry_points

from sampan.core.errors import DeviceError, suggest
from sampan.devices.accelerator.device import Accelerator
from sampan.devices.driver import Driver

GROUP = "sampan.devices"


def installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in sorted(entry_points(group=GROUP))}


def open_device(kind: str, index: int) -> Accelerator:
    driver = _driver(kind)
    if index >= (count := driver.count()):
        raise DeviceError(f"there are {count} of that kind, and they count from 0.")
    return Accelerator(f"{kind}:{index}", driver(index))


def count_of(kind: str) -> int:
    """How many devices of a kind can be used."""
    try:
        return _driver(kind).count()
    except DeviceError:
        return 0


def descriptions(kind: str) -> list[str]:
    """What each device of a kind is. Raises, with a remedy, if there is none."""
    driver = _driver(kind)
    if not (count := driver.count()):
        raise DeviceError("its driver finds no device.")
    return [driver(index).description for index in range(count)]


def _driver(kind: str) -> type[Driver]:
    if kind not in (entries := installed()):
        known = ["cpu", *entries]
        raise DeviceError(
            f"no installed package offers {kind!r}.{suggest(kind, known, 0.7)} Use one of {known}; "
            f"or install the vendor's plug-in, a package with that name in the entry-point group "
            f"{GROUP}. docs/contributing.md says how to write one."
        )
    try:
        driver: type[Driver] = entries[kind].load()
    except ImportError as error:
        raise DeviceError(f"its plug-in does not load: {error}. Install it again.") from error
    return driver

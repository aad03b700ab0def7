"""`sampan ops`: the op x dtype x device table."""

from sampan.cli.options import DeviceName


def ops(device: DeviceName = None) -> None:
    """Show how each op runs in each float dtype, on one device or on each kind that can be used."""
    from sampan.catalogue.table import rows
    from sampan.device import get_all_device_type, get_device

    table = list(rows([str(get_device()).partition(":")[0]] if device else get_all_device_type()))
    width = max(len(row.name) for row in table)
    lines = [("op", [f"{device}:{dtype}" for device, dtype in table[0].cells])]
    lines += [(row.name, list(row.cells.values())) for row in table]
    for name, cells in lines:
        print(name.ljust(width), " ".join(cell.ljust(15) for cell in cells).rstrip())
    print(
        "\ngenerated: one generated kernel, or a view. composed: several, which a plan fuses."
        "\nreference: NumPy on the host, for any device, since the result's shape depends on data."
        "\nNames in capitals are the primitives that the functions and their gradients are made of."
    )

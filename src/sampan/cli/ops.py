"""`sampan ops`: the op x dtype x device table."""


def ops() -> None:
    """Show how each op runs in each float dtype on each device."""
    from sampan.catalogue.table import rows

    table = list(rows())
    width = max(len(row.name) for row in table)
    lines = [("op", [f"{device}:{dtype}" for device, dtype in table[0].cells])]
    lines += [(row.name, list(row.cells.values())) for row in table]
    for name, cells in lines:
        print(name.ljust(width), " ".join(cell.ljust(13) for cell in cells).rstrip())
    print(
        "\ngenerated: one generated kernel, or a view. composed: several, which a plan fuses."
        "\nreference: NumPy only, since the result's shape depends on its data."
        "\nNames in capitals are the primitives that the functions and their gradients are made of."
    )

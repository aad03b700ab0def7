def ops() -> None:
    """Show how each op runs in each dtype on each device."""

"""Images at other resolutions."""

__all__: list[str] = []

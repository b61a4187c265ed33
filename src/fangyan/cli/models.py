"""`fangyan models`."""

from fangyan.models.catalogue import CATALOGUE, DEFAULT_MODEL, HELPERS


def models() -> None:
    """List the models that can be named, and which of them are already on this machine."""
    from fangyan.models.download import cached_folder

    rows = [("model", "download", "cached", "licence", "abilities")]
    rows += [
        (
            entry.name + (" (default)" if entry.name == DEFAULT_MODEL else ""),
            f"{entry.megabytes / 1000:.1f} GB",
            "yes" if cached_folder(entry) else "no",
            entry.licence,
            ", ".join(entry.abilities),
        )
        for entry in (CATALOGUE | HELPERS).values()
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())

"""Checking the names of a model and a dialect before anything is downloaded."""

from fangyan.dialects import canonical_label, require_label
from fangyan.identification.labels import no_text
from fangyan.models.catalogue import Entry
from fangyan.models.download import resolve


def check_names(model: str, dialect: str | None) -> None:
    """Refuse a wrong name now, not after a long download."""
    source = resolve(model)
    if isinstance(source, Entry) and "transcription" not in source.abilities:
        raise no_text(source.name)
    if dialect is None:
        return
    if isinstance(source, Entry) and source.family:
        require_label(dialect, source.labels, source.name)
    else:
        canonical_label(dialect)  # Any other model may have labels of its own.

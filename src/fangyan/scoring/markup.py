"""Building HTML so that whatever comes from a file stays text."""

from html import escape


class Markup(str):
    """HTML made by `element`, which is not escaped again."""


def element(tag: str, *children: object, **attributes: object) -> Markup:
    """`class_` stands for class, and other underscores in attribute names for hyphens."""
    settings = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{escape(_plain(value))}"'
        for name, value in attributes.items()
    )
    content = "".join(child if isinstance(child, Markup) else escape(str(child)) for child in children)
    return Markup(f"<{tag}{settings}>{content}</{tag}>")


def _plain(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else str(value)

"""What a model's labels cannot do, in words that the command line and Python share."""

from fangyan.errors import UsageError


def no_labels(model: str) -> UsageError:
    return UsageError(
        f"{model} has no dialect labels. Use a Dolphin model or firered-lid, "
        "or train an identifier on it with `fangyan train-identifier`."
    )


def no_text(model: str) -> UsageError:
    return UsageError(f"{model} writes no text. Use `fangyan identify` or `fangyan train`, or another model.")


def forced_and_identified() -> UsageError:
    return UsageError("A dialect cannot be both forced and left to an identifier. Choose one.")

"""Dialect labels and the names that people use for them."""

from collections.abc import Collection

from fangyan.errors import UsageError, suggest

MANDARIN, CANTONESE_LABEL = "mandarin", "cantonese"

# The ChinaVoices labels, in the organisers' order. The first name is the one shown.
_CHALLENGE_NAMES = {
    "anhui": ("安徽",),
    "cantonese": ("粤语", "粤", "粵", "广东", "廣東"),
    "changsha": ("长沙", "長沙"),
    "chaoshan": ("潮汕",),
    "dongbei": ("东北", "東北"),
    "henan": ("河南",),
    "kejia": ("客家",),
    "minnan": ("闽南", "閩南"),
    "nanchang": ("南昌",),
    "nanjing": ("南京",),
    "shan1xi": ("山西",),
    "shan3xi": ("陕西", "陝西", "shaanxi"),
    "shandong": ("山东", "山東"),
    "sichuan": ("四川",),
    "wuhan": ("武汉", "武漢"),
    "wuyu": ("吴语", "吴", "吳"),
}
# Standard speech, and the regions that a model can name outside the challenge's labels.
_OTHER_NAMES = {
    MANDARIN: ("普通话", "普通", "国语", "國語"),
    "beijing": ("北京",),
    "gansu": ("甘肃", "甘肅"),
    "guangxi": ("广西", "廣西"),
    "guizhou": ("贵州", "貴州"),
    "hebei": ("河北",),
    "neimenggu": ("内蒙古", "內蒙古"),
    "ningxia": ("宁夏", "寧夏"),
    "taiwan": ("台湾", "台灣", "臺灣"),
    "tianjin": ("天津",),
    "yunnan": ("云南", "雲南"),
}
_NAMES = _CHALLENGE_NAMES | _OTHER_NAMES
_SUFFIXES = ("", "话", "話", "语", "語", "方言")
_LABEL_OF_NAME = {
    name + suffix: label for label, names in _NAMES.items() for name in names for suffix in _SUFFIXES
}

CHALLENGE_LABELS = tuple(_CHALLENGE_NAMES)
KNOWN_LABELS = tuple(_NAMES)


def chinese_name(label: str) -> str | None:
    return _NAMES[label][0] if label in _NAMES else None


def canonical_label(name: str) -> str:
    """The label for a name in any letter case or in Chinese. An unknown name is a new label."""
    folded = name.strip().lower()
    if folded == "shanxi":
        raise UsageError("'shanxi' is ambiguous: write shan1xi for 山西 or shan3xi for 陕西.")
    return _LABEL_OF_NAME.get(folded, folded)


def forcible_labels(own: Collection[str], takes_prompt: bool) -> Collection[str]:
    """A model with no labels of its own can still be steered to write Cantonese, if it follows a prompt."""
    return own or ((CANTONESE_LABEL,) if takes_prompt else ())


def require_label(name: str, available: Collection[str], model: str) -> str:
    """The label for a name that the user asked a model for."""
    label = canonical_label(name)
    if label in available:
        return label
    if not available:
        raise UsageError(f"{model} has no dialect labels, so '{name}' cannot be forced.")
    if label in KNOWN_LABELS:
        raise UsageError(f"{model} has no label for {label}. It has {', '.join(available)}.")
    raise UsageError(f"Unknown dialect '{name}'. {suggest(label, available)}")

"""Text tokens for generated checkpoints."""

from itertools import chain, islice

CHARACTERS = "".join(
    dict.fromkeys(
        "的一是不了在人有我他这个们中来上大为和国地到以说时要就出会可也你对生能而子那得于着下自之年过发后作里"
        "用道行所然家种事成方多经么去法学如都同现当没动面起看定天分还进好小部其些主样理心她本前开但因只从想实"
        "日者意无力它与长把机十民第公此已工使情明性知全三又关点正业外将两高间由问很最重并物手应向头文体美相见"
        "被利什二等产或新己制身果加西月话合回特代内信表化老给世位次度门任常先海通教儿原东声提立及比员解水名真"
        "论处走义各入几口认条平系气题活更别打女变四神总何电数安少报才结反受目太量再感建务做接必场件计管期市"
        "放碑庆川南北京广州今吃饭火锅茶喝买菜钱车路山河雨风冷热早晚五六七八九百千万吗呢啊吧哪谁请谢言音听讲张李"
    )
)
ENGLISH_WORDS = ["▁THE", "▁A", "▁OK", "▁HELLO", "▁WORLD", "▁PHONE", "▁APP", "▁GOOD", "ING", "ED", "ER"]
ENGLISH_PIECES = [*ENGLISH_WORDS, "▁", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ"]


def vocabulary(specials, size=None):
    """Special tokens, common characters, English pieces, then rarer characters up to `size`."""
    tokens = [*specials, *CHARACTERS, *ENGLISH_PIECES]
    rare = (chr(code) for code in range(0x4E00, 0xA000) if chr(code) not in CHARACTERS)
    return list(islice(chain(tokens, rare), size or len(tokens)))


def spoken_ids(tokens):
    """The tokens that a generated model says: lone letters and word marks would make odd text."""
    return [
        index
        for index, token in enumerate(tokens)
        if token in ENGLISH_WORDS or (len(token) == 1 and "\u4e00" <= token <= "\u9fff")
    ]


def write_symbol_table(path, tokens):
    path.write_text("".join(f"{token} {index}\n" for index, token in enumerate(tokens)), encoding="utf-8")

"""Telling a recording by its first bytes or its name, without loading FFmpeg."""

import re

HEAD_BYTES = 16
# FFmpeg's name for the samples that each suffix stands for. Such a file states no rate.
RAW_FORMATS = {
    ".pcm": "s16le",
    ".raw": "s16le",
    ".s16": "s16le",
    ".sw": "s16le",
    ".ul": "mulaw",
    ".ulaw": "mulaw",
    ".mulaw": "mulaw",
    ".al": "alaw",
    ".alaw": "alaw",
}
SILK_SIGNATURE = re.compile(rb"\x02?#!SILK_V3")  # WeChat and QQ put the extra byte first.

_SIGNATURES = (
    rb"(RIFF|RF64|BW64)....(WAVE|AVI )",
    rb"riff\x2e\x91",  # Wave64.
    rb"FORM....AIF",
    rb"fLaC|OggS|#!AMR|caff\0\x01|\.snd|NIST_1A|FLV\x01|ID3[\x02-\x04]",
    rb"\x1aE\xdf\xa3",  # Matroska and WebM.
    rb"\x30\x26\xb2\x75",  # Windows Media.
    rb"....ftyp(?!hei|mif1|msf1|avi[fs]|crx)",  # MP4, apart from the brands of photographs.
    SILK_SIGNATURE.pattern,
)
_FIRST_FRAME = re.compile(rb"\xff[\xe2\xe3\xf0-\xf5\xf8-\xfd]")


def has_signature(head: bytes) -> bool:
    """Whether the bytes begin a known container. Raw samples practically never do."""
    return any(re.match(signature, head, re.DOTALL) for signature in _SIGNATURES)


def looks_like_recording(head: bytes) -> bool:
    """Whether the bytes begin a known container, or a frame of bare MP3 or AAC."""
    return has_signature(head) or bool(_FIRST_FRAME.match(head))

"""Writing test recordings in any container, codec, rate and layout that FFmpeg knows."""

from fractions import Fraction
from importlib.resources import files
from pathlib import Path

import av
import numpy as np

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.decode import read_samples

EXAMPLE = Path(str(files("fangyan") / "data" / "example.flac"))
CODECS = {
    ".aac": "aac",
    ".aiff": "pcm_s16be",
    ".au": "pcm_s16be",
    ".caf": "pcm_s16be",
    ".flac": "flac",
    ".m4a": "aac",
    ".mkv": "flac",
    ".mp3": "libmp3lame",
    ".mp4": "aac",
    ".ogg": "libopus",
    ".ts": "mp2",
    ".w64": "pcm_s16le",
    ".wav": "pcm_s16le",
    ".webm": "libopus",
}
LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}


def example_speech():
    """About five seconds of synthetic Mandarin at 16 kHz."""
    return read_samples(EXAMPLE)


def silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


def write_media(
    path,
    samples,
    *,
    codec=None,
    rate=SAMPLE_RATE,
    layout=None,
    video_seconds=0,
    gaps=None,
    options=None,
    codec_options=None,
):
    """Write 16 kHz float samples, (n,) or (channels, n), resampled to `rate`; returns the path.

    The suffix picks the container and the default codec. `samples=None` writes no audio track.
    `gaps` maps a time in the samples to the seconds that the clock skips there: {0: 2} starts 2 s late.
    `options` go to the muxer. Below 32 kHz, PyAV's MP3 encoder understates its delay by 529 samples.
    """
    with av.open(f"file:{path}", "w", container_options=options or {}) as container:
        video = _add_video(container) if video_seconds else None
        if samples is not None:
            rows = np.atleast_2d(np.asarray(samples, np.float32))
            layout = layout or LAYOUTS[len(rows)]
            codec = codec or CODECS[Path(path).suffix.lower()]
            audio = container.add_stream(codec, rate=rate, layout=layout, options=codec_options or {})
        container.start_encoding()
        packets = _encode_video(video, video_seconds) if video else []
        if samples is not None:
            packets += _encode_audio(audio, rows, layout, gaps or {})
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return Path(path)


def write_tracks(path, tracks, *, codec="flac", rate=SAMPLE_RATE):
    """Write one audio track for each (language, samples) pair. The first is marked as the default."""
    with av.open(f"file:{path}", "w") as container:
        rows = [np.atleast_2d(np.asarray(samples, np.float32)) for _, samples in tracks]
        streams = [container.add_stream(codec, rate=rate, layout=LAYOUTS[len(each)]) for each in rows]
        for stream, (language, _) in zip(streams, tracks, strict=True):
            stream.metadata["language"] = language or "und"
        streams[0].disposition = av.stream.Disposition.default
        container.start_encoding()
        packets = []
        for stream, each in zip(streams, rows, strict=True):
            packets += _encode_audio(stream, each, LAYOUTS[len(each)], {})
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return Path(path)


def _add_video(container):
    return container.add_stream("mpeg4", rate=5, width=32, height=32)


def _encode_video(stream, seconds):
    packets = []
    for index in range(round(seconds * 5)):
        frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), format="rgb24")
        frame.pts = index
        packets += stream.encode(frame)
    return packets + stream.encode(None)


def _encode_audio(stream, rows, layout, gaps):
    packets = []
    for offset in range(0, rows.shape[1], 1600):
        packed = np.ascontiguousarray(rows[:, offset : offset + 1600].T).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(packed, format="flt", layout=layout)
        frame.sample_rate, frame.pts, frame.time_base = SAMPLE_RATE, offset, Fraction(1, SAMPLE_RATE)
        packets += stream.encode(frame)
    packets += stream.encode(None)
    for packet in packets:
        if packet.pts is not None:
            time = max(0, packet.pts * packet.time_base)
            skipped = round(sum(gap for at, gap in gaps.items() if at <= time) / packet.time_base)
            packet.pts, packet.dts = packet.pts + skipped, packet.dts + skipped
    return packets

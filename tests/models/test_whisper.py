def test_an_ending_after_two_seconds_of_twelve_does_not_win(whisper, shared):
    transcript = whisper("small").transcribe(shared / "speech/wuyu/wuyu_wswu_010.flac")
    assert transcript.segments[-1].words[-1].end > 10

"""Writers for transcripts."""

"""The pipeline from clips to transcripts."""

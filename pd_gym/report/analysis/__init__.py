"""Statistics computed from transcripts."""

"""What runs where and when. No I/O: events and the time come in, effects go out."""

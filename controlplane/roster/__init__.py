"""Who is here, and who may take work. No I/O: events and the time come in as arguments."""

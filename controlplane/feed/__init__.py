"""`muster feed`: runs a campaign's units through the client, as an ordinary user. See docs/feed.md."""

"""`muster feed`: runs a campaign's units through the ordinary client, as an ordinary user. See docs/feed.md."""

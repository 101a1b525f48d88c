"""The keeper: a small process, running as the user, that sees one task at a time from start to end.

It is the parent and the reaper of all that the task starts, and needs no daemon to freeze it, to enforce its
limits or to record how it ended. That is why tasks outlive the nanny.
"""

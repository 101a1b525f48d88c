"""One command on many machines, over SSH as the caller has set it up."""

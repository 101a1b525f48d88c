"""Tells a machine that is off from one that Ansible cannot log in to. Ansible calls both unreachable."""

import re

# OpenSSH's words, and Ansible's for a password. Those for a machine that is off vary with the proxy.
_FAULTS = {
    r"Host key verification failed": "its host key is unknown or has changed; correct known_hosts",
    r"Permission denied \(|Too many authentication failures|Invalid/incorrect (username/)?password": (
        "it refuses the login; check ansible_user, and the key or password"
    ),
    r"Could not resolve hostname": "its name does not resolve; check ansible_host",
    r"Unable to negotiate with": "its sshd has no cipher or type of key in common with this ssh",
    r"Bad (configuration option|owner or permissions)": "ssh refuses its own settings here; try it by hand",
}


def login_fault(error: str) -> str | None:
    """The cause and the remedy. None if, for all that the error shows, the machine is off."""
    return next((fault for pattern, fault in _FAULTS.items() if re.search(pattern, error)), None)

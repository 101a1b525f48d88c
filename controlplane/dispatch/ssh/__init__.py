"""The dispatcher for machines that have only sshd."""

from controlplane.dispatch.ssh.dispatcher import SshDispatcher

__all__ = ["SshDispatcher"]

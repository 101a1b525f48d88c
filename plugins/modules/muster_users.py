import grp
import pwd
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import acting_as

DOCUMENTATION = """
module: muster_users
short_description: Make sure of all the cluster's accounts in one call
description:
  - A loop over ansible.builtin.user would cost a round trip for each user on each node.
  - It removes no account and no membership, and it changes no uid, since files would lose their owner.
author: Muster
options:
  users:
    description: Each has name and uid, and may have groups, shell and ssh_keys.
    type: list
    elements: dict
    required: true
"""

BEGIN = "# BEGIN muster_users\n"
END = "# END muster_users\n"
User = dict[str, Any]


def group_id(name: str) -> int:
    """It follows from the name, so that it is the same on every machine."""
    return 40000 + zlib.crc32(name.encode()) % 20000


def account_of(user: User) -> pwd.struct_passwd | None:
    with suppress(KeyError):
        return pwd.getpwnam(user["name"])
    return None


def group_named(name: str) -> grp.struct_group | None:
    with suppress(KeyError):
        return grp.getgrnam(name)
    return None


def conflicts(user: User) -> Iterator[str]:
    name, uid, account = user["name"], int(user["uid"]), account_of(user)
    if account and account.pw_uid != uid:
        yield f"{name} has uid {account.pw_uid} here and {uid} in muster_users; change one of the two"
    with suppress(KeyError):
        if not account:
            yield f"uid {uid} is {pwd.getpwuid(uid).pw_name}'s here; give {name} another in muster_users"
    with suppress(KeyError):
        if not account and (group := grp.getgrgid(uid).gr_name) != name:
            yield f"gid {uid} is the group {group}'s here; give {name} another uid in muster_users"


def account_commands(user: User) -> Iterator[list[str]]:
    """Each command is worked out only after the one before it has run."""
    name, uid, account = user["name"], str(user["uid"]), account_of(user)
    if not account:
        if not group_named(name):
            yield ["groupadd", "--gid", uid, name]
        yield [
            "useradd",
            "--uid",
            uid,
            "--gid",
            name,
            "--create-home",
            "--shell",
            user.get("shell", "/bin/bash"),
            name,
        ]
    elif user.get("shell", account.pw_shell) != account.pw_shell:
        yield ["usermod", "--shell", user["shell"], name]


def group_commands(user: User) -> Iterator[list[str]]:
    for name in user.get("groups", []):
        if not (group := group_named(name)):
            yield ["groupadd", "--gid", str(group_id(name)), name]
        if not group or user["name"] not in group.gr_mem:
            yield ["usermod", "--append", "--groups", name, user["name"]]


def set_keys(account: pwd.struct_passwd, keys: list[str], check_mode: bool) -> bool:
    """The user's own lines are kept. Returns whether the file differed."""
    path = Path(account.pw_dir, ".ssh/authorized_keys")
    with acting_as(account):
        before = path.read_text("latin-1") if path.exists() else ""
        block = "".join([BEGIN, *(f"{key.strip()}\n" for key in keys), END]).encode().decode("latin-1")
        after = (block if keys else "") + re.sub(f"{BEGIN}.*?{END}", "", before, flags=re.DOTALL)
        if after != before and not check_mode:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            draft = path.with_suffix(".new")
            draft.write_text(after, "latin-1")
            draft.chmod(0o600)
            draft.replace(path)
    return after != before


def main() -> None:
    module = AnsibleModule(
        {"users": {"type": "list", "elements": "dict", "required": True}}, supports_check_mode=True
    )
    users = module.params["users"]
    if found := [conflict for user in users for conflict in conflicts(user)]:
        module.fail_json("\n".join(found))

    changes = []
    for commands in (account_commands, group_commands):  # one user may be in another's group
        for user in users:
            for command in commands(user):
                changes.append(" ".join(command))
                if not module.check_mode:
                    module.run_command(command, check_rc=True)
    for user in users:
        try:
            if (account := account_of(user)) and set_keys(
                account, user.get("ssh_keys", []), module.check_mode
            ):
                changes.append(f"set the SSH keys of {user['name']}")
        except OSError as error:  # one user's full or locked home must not stop the cluster's set-up
            module.warn(f"the SSH keys of {user['name']} were not set: {error}")
    module.exit_json(changed=bool(changes), changes=changes)


if __name__ == "__main__":
    main()

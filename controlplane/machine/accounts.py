"""The users' accounts. A diskless node makes them all at each boot, so no program is run for each.

No account or membership is removed, and no uid is changed, since files would lose their owner.
"""

import fcntl
import grp
import pwd
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from controlplane.machine.changes import Changes
from controlplane.model.errors import MusterError
from controlplane.model.machines import Account

Entry = TypeVar("Entry")
Table = dict[str, list[str]]  # each line's fields, by its first


def make_accounts(users: Sequence[Account], changes: Changes) -> None:
    if found := {user.name: conflict for user in users if (conflict := _conflict(user))}:
        if not changes.booting:
            raise MusterError("\n".join(found.values()))
        changes.warnings += found.values()
    if not (users := [user for user in users if user.name not in found]):
        return
    with _tables(changes) as tables:
        for user in users:
            _add_user(user, tables)
        for user in users:  # only now, since one user may be in another's group
            for group in user.groups:
                _add_member(user.name, group, tables)


def _conflict(user: Account) -> str | None:
    name, uid = user.name, user.uid
    if account := _look_up(pwd.getpwnam, name):
        if account.pw_uid != uid:
            return f"{name} has uid {account.pw_uid} here and {uid} in muster_users; change one of the two"
    elif other := _look_up(pwd.getpwuid, uid):
        return f"uid {uid} is {other.pw_name}'s here; give {name} another in muster_users"
    elif (group := _look_up(grp.getgrgid, uid)) and group.gr_name != name:
        return f"gid {uid} is the group {group.gr_name}'s here; give {name} another uid in muster_users"
    return None


def _add_user(user: Account, tables: dict[str, Table]) -> None:
    name, passwd = user.name, tables["passwd"]
    if name in passwd:
        passwd[name][6] = user.shell or passwd[name][6]
    elif not _look_up(pwd.getpwnam, name):  # a directory server's account is left to it
        gid = _add_group(name, user.uid, tables)
        passwd[name] = [name, "x", str(user.uid), gid, "", f"/home/{name}", user.shell or "/bin/bash"]
        tables["shadow"][name] = [name, "!", *[""] * 7]


def _add_group(name: str, gid: int, tables: dict[str, Table]) -> str:
    """Returns its gid, which is another if the group was there."""
    if name in tables["group"]:
        return tables["group"][name][2]
    if known := _look_up(grp.getgrnam, name):
        return str(known.gr_gid)
    if taken := [other for other, fields in tables["group"].items() if fields[2:3] == [str(gid)]]:
        raise MusterError(f"the group {name} is to have gid {gid}, which is {taken[0]}'s here; rename it")
    tables["group"][name] = [name, "x", str(gid), ""]
    tables["gshadow"][name] = [name, "!", "", ""]
    return str(gid)


def _add_member(user: str, group: str, tables: dict[str, Table]) -> None:
    # The gid follows from the name, so that it is the same on every machine.
    _add_group(group, 40000 + zlib.crc32(group.encode()) % 20000, tables)
    for table in (tables["group"], tables["gshadow"]):
        if group in table and user not in (members := [name for name in table[group][3].split(",") if name]):
            table[group][3] = ",".join([*members, user])


@contextmanager
def _tables(changes: Changes) -> Iterator[dict[str, Table]]:
    """Under the lock of lckpwdf(3). passwd is written last, so that an account is whole once it is there."""
    with changes.path("/etc/.pwd.lock").open("a") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        texts = {name: changes.read(f"/etc/{name}") for name in ("gshadow", "group", "shadow", "passwd")}
        tables = {name: _parse(text) for name, text in texts.items()}
        yield tables
        for name, text in texts.items():
            changes.files.add(f"/etc/{name}")
            if text and tables[name] != _parse(text):
                lines = "".join(":".join(fields) + "\n" for fields in tables[name].values())
                changes.write(f"/etc/{name}", lines, secret=name.endswith("shadow"))


def _parse(text: str) -> Table:
    """Comments and repeated names are kept too, under keys that no name has."""
    table: Table = {}
    for number, line in enumerate(text.removesuffix("\n").split("\n")):
        fields = line.split(":")
        table[f":{number}" if fields[0] in table else fields[0]] = fields
    return table


def _look_up(find: Callable[[Any], Entry], key: str | int) -> Entry | None:
    with suppress(KeyError):
        return find(key)
    return None

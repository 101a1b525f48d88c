"""Works out one host's variables: their templates, and what is in the vault."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ansible._internal._datatag._tags import Origin, VaultedValue
from ansible.errors import AnsibleError, AnsibleUndefinedVariable
from ansible.parsing.vault import is_encrypted_file
from ansible.template import Templar, is_trusted_as_template

from controlplane.provision.inventory import Unreadable, is_checked
from controlplane.provision.inventory_readers import plain

VAULT_REMEDY = "give --vault-password-file or --ask-vault-pass"

# A group's value with no template in it is worked out once, for all its hosts. It is kept, and so is its id.
_literals: dict[tuple[str, int], tuple[object, object]] = {}


def work_out(templar: Templar, wanted: Callable[[str], bool] = is_checked) -> dict[str, object]:
    values, variables = {}, templar.available_variables
    for name in filter(wanted, variables):
        if (key := (name, id(given := variables[name]))) in _literals:
            values[name] = _literals[key][1]
            continue
        values[name] = _value(name, templar)
        if _is_literal(given):
            _literals[key] = given, values[name]
    return values


def is_locked(error: Exception) -> bool:
    return "decrypt" in str(error).lower()


def _value(name: str, templar: Templar) -> object:
    try:
        value = templar.resolve_variable_expression(name) if name.isidentifier() else None
    except AnsibleError as error:
        remedy = VAULT_REMEDY if is_locked(error) else "correct the template"
        if isinstance(error, AnsibleUndefinedVariable):
            remedy = "define it in the inventory, which is checked before any fact is gathered"
        elif name == "muster_bmc":  # Ansible's message may quote the password
            return Unreadable(f"it cannot be worked out; {remedy}")
        return Unreadable(f"{error.message.rstrip('.')}; {remedy}")
    if name == "muster_bmc" and isinstance(value, Mapping) and _is_in_plain_text(value.get("password")):
        return Unreadable("its password is in plain text; encrypt it with `ansible-vault encrypt_string`")
    return plain(value)


def _is_literal(value: object) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_literal, (*value, *value.values())))
    if isinstance(value, list):
        return all(map(_is_literal, value))
    return "{" not in value if isinstance(value, str) else isinstance(value, int | float)


def _is_in_plain_text(value: Any) -> bool:
    """Ansible trusts the text that it read from the inventory's files, and not what a lookup returns."""
    origin = Origin.get_tag(value)
    if not (is_trusted_as_template(value) and origin and origin.path) or VaultedValue.is_tagged_on(value):
        return False
    with Path(origin.path).open("rb") as file:
        return not is_encrypted_file(file)

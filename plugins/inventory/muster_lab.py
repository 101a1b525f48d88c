import os

from ansible.inventory.data import InventoryData
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import VaultSecret, VaultSecretsContext
from ansible.plugins.inventory import BaseInventoryPlugin
from ansible.plugins.loader import inventory_loader

from controlplane.lab.cluster import is_up
from controlplane.lab.layout import INVENTORY, VAULT_PASSWORD

DOCUMENTATION = """
name: muster_lab
short_description: The lab's machines while it is up, and none while it is down
description:
  - Reads the inventory that `muster lab up` wrote. With the lab down, no lab address is known at all.
  - Gives Ansible the lab's own vault password, which opens the passwords of its BMCs.
author: Muster
"""


class InventoryModule(BaseInventoryPlugin):
    NAME = "muster_lab"

    def parse(self, inventory: InventoryData, loader: DataLoader, path: str, cache: bool = True) -> None:
        if not is_up():
            return
        if os.access(VAULT_PASSWORD, os.R_OK):
            VaultSecretsContext.current().secrets.append(("lab", VaultSecret(VAULT_PASSWORD.read_bytes())))
        inventory_loader.get("ansible.builtin.yaml").parse(inventory, loader, str(INVENTORY))

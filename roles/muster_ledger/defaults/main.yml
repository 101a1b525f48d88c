muster_ledger_disks: {}

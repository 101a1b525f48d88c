# DNS, DHCP, TFTP, RPC, NTP, NFS, PXE and Slurm, of which some listen on every address.
muster_uplink_closed_ports: [53, 67, 69, 111, 123, 2049, 4011, 6817-6819, 20048]

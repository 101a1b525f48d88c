#!/bin/bash
# dracut gathers the programs, libraries, drivers, firmware and microcode. The initrd's one process is init.sh.

check() {
    return 255 # only when asked for
}

installkernel() {
    local disks=(sd_mod ahci ata_piix nvme vmd megaraid_sas mpt3sas mpi3mr mptsas smartpqi hpsa aacraid isci
        xhci_pci ehci_pci usb_storage uas sdhci_pci mmc_block)
    local networks=(e1000 e1000e igb igc ixgbe i40e ice tg3 bnx2 bnx2x bnxt_en mlx4_en mlx5_core be2net qede sfc
        enic atlantic r8169 realtek)
    local guests=(virtio_pci virtio_blk virtio_scsi virtio_net vmw_pvscsi vmxnet3 hv_storvsc hv_netvsc
        xen_blkfront xen_netfront)
    instmods ext4 crc32c loop squashfs overlay softdog "${disks[@]}" "${networks[@]}" "${guests[@]}"
}

install() {
    inst_multiple sh cat chroot cp curl e2fsck find findfs ip mkdir modprobe mount mv realpath rm sha256sum \
        sleep sort switch_root sync umount xargs
    inst_multiple -o '/etc/modprobe.d/*.conf' '/usr/lib/modprobe.d/*.conf'
    inst_script /usr/sbin/muster-disk
    inst_script "$moddir/init.sh" /init
}

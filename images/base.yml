# What every machine has.
release: trixie
packages:
  - chrony
  - dbus
  - iproute2
  - less
  - nfs-common
  - openssh-server
  - procps
  - systemd-sysv
  - tzdata
  # To boot
  - curl
  - dracut
  - linux-image-amd64
  - udev
  - zstd
  # To install itself on a disk
  - dosfstools
  - e2fsprogs
  - efibootmgr
  - fdisk
  - grub-efi-amd64-bin
  - grub-pc-bin
  - mtools
  - squashfs-tools
roles:
  - muster_runtime
  - muster_bootable

muster_bootable_files:
  muster-disk: /usr/sbin/muster-disk
  grub.cfg: /usr/share/muster/
  dracut/: /usr/lib/dracut/modules.d/90muster/
  dracut.conf: /etc/dracut.conf.d/10-muster.conf
  modprobe.conf: /etc/modprobe.d/muster.conf
  sshd.conf: /etc/ssh/sshd_config.d/muster.conf
  muster-configure.service: /etc/systemd/system/
  muster-trial.service: /etc/systemd/system/
  disk-mount.conf: '/etc/systemd/system/run-muster\x2ddisk.mount.d/'

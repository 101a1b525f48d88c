#!/bin/sh
# A container's firmware and boot loader, run in the machine's folder.
#   container.sh MUSTER-DISK CGROUPS CGROUP NSPAWN-OPTION...
set -eu
export MUSTER_DISK="$1" CGROUPS="$2" SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1
export SYSTEMD_NSPAWN_API_VFS_WRITABLE=network # the sysctls of its own network namespace
cgroup=$3
shift 3
REBOOTED=133 # as systemd-nspawn reports it

# Each boot has a mount namespace of its own, so its mounts end with it, however it ends.
BOOT='
echo $$ >"$0/cgroup.procs"
mount --bind "$CGROUPS" /sys/fs/cgroup # version 2 alone, as on a real node, even if this machine has both
mount -t tmpfs tmpfs /run
if [ -e disk/muster/grubenv ] && image=$(sh "$MUSTER_DISK" choose "$PWD/disk") && [ -n "$image" ]; then
    echo "Booting $image"
    sh "$MUSTER_DISK" assemble "$PWD/disk" "$image" "$PWD/root"
    set -- --directory=root --bind="$PWD/disk:/run/muster-disk" "$@"
else
    set -- --directory=disk "$@"
fi
exec systemd-nspawn --boot --keep-unit --register=no --settings=no --console=read-only --capability=CAP_NET_ADMIN \
    --link-journal=no --resolv-conf=off --timezone=off "$@"
'

mkdir -p root
boots=0 panics=0
# Hardware would try for ever, but whoever waits for the lab wants to know.
while [ $panics -lt 3 ]; do
    boots=$((boots + 1)) status=0
    mkdir "$cgroup/boot-$boots"
    unshare --mount sh -ec "$BOOT" "$cgroup/boot-$boots" "$@" 2>last-words || status=$?
    cat last-words
    if [ $status -eq $REBOOTED ]; then
        panics=0
    elif grep -q 'has been shut down' last-words; then # an init that merely exits also gives status 0
        exit
    else
        echo "Panic: init could not start, or has died. Rebooting."
        panics=$((panics + 1))
    fi
done

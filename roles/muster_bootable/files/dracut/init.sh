#!/bin/sh
# The first process of a node. It ends in the image's own init, or in a reboot: there is no emergency shell.
set -eu
export PATH=/usr/sbin:/usr/bin
DISK=/run/muster-disk
MEMORY=/run/muster-memory
ROOT=/sysroot
PATIENCE=120 # seconds for a disk or a network card to appear
mode='' image='' disk='' trial='' size='' head='' ip='' mac='' ca='' scratch=25% online='' known=''
step=starting

say() {
    echo "muster: $*"
}

# Only root can use these ports, which is why the head believes it.
report() {
    say "$@"
    [ -z "$online" ] || curl --silent --max-time 10 --local-port 600-1023 --data-raw "${2-}" \
        --output /dev/null "http://$head:7622/phase?name=$1" || :
}

restart() {
    sync
    echo b >/proc/sysrq-trigger
    sleep 60
}

# A trial goes back at once. Anything else leaves time to read the console, and spares the head a storm.
give_up() {
    report failed "$step"
    [ -n "$trial" ] || sleep 30
    restart
}

# Loads the drivers of the devices that have appeared, until the command finds what it looks for.
await() {
    waited=0
    until "$@"; do
        devices=$(find /sys/devices -name modalias -exec cat {} + 2>/dev/null | sort -u)
        if [ "$devices" != "$known" ]; then
            known=$devices
            echo "$devices" | xargs -d '\n' modprobe --all --use-blacklist --quiet || :
        else
            [ $((waited += 1)) -le $PATIENCE ]
            sleep 1
        fi
    done
}

find_disk() {
    device=$(findfs "UUID=$disk" 2>/dev/null)
}

find_card() {
    for card in /sys/class/net/*; do
        read -r address <"$card/address" && [ "$address" = "$mac" ] && return
    done
    return 1
}

from_disk() {
    step="no disk has the file system $disk"
    await find_disk
    step="the file system on $device is damaged"
    e2fsck -p "$device" || [ $? -lt 4 ]
    mkdir $DISK
    mount -t ext4 -o noatime "$device" $DISK
    step="the image $image cannot be mounted"
    muster-disk assemble $DISK "$image" $ROOT
}

from_network() {
    step="no network card has the address $mac; the initrd may lack its driver or firmware"
    await find_card
    ip link set dev lo up
    ip link set dev "${card##*/}" up
    ip address add "$ip" dev "${card##*/}"
    step="the head at $head does not answer"
    # A switch may take half a minute to let a new link through.
    curl --silent --show-error --retry 30 --retry-delay 2 --retry-all-errors --connect-timeout 3 \
        --output /dev/null "http://$head:7622/"
    online=yes

    report fetching "$image"
    step="the image could not be fetched into memory, where it needs $((size >> 20)) MiB"
    mkdir -m 700 $MEMORY
    mkdir $MEMORY/store $MEMORY/image $MEMORY/scratch
    mount -t tmpfs -o "size=$size" image $MEMORY/store
    curl --fail --silent --show-error --retry 3 --speed-time 60 --max-filesize "$size" \
        --output $MEMORY/store/root.squashfs "http://$head:7622/images/$image/root.squashfs"
    step="the image is corrupt: its digest is not $image"
    [ "$(sha256sum <$MEMORY/store/root.squashfs)" = "$image  -" ]

    step="the image $image cannot be mounted"
    mount -t squashfs -o loop,ro $MEMORY/store/root.squashfs $MEMORY/image
    mount -t tmpfs -o "size=$scratch" scratch $MEMORY/scratch
    mkdir $MEMORY/scratch/changes $MEMORY/scratch/work
    mount -t overlay -o lowerdir=$MEMORY/image,upperdir=$MEMORY/scratch/changes,workdir=$MEMORY/scratch/work overlay $ROOT
    mkdir -p $ROOT/etc/muster
    echo "$image" >$ROOT/etc/muster/image
    printf '%.32s\n' "$(echo "$ca $mac" | sha256sum)" >$ROOT/etc/machine-id # the same at every boot
}

# The image's own udev finds the disks, with all of the image's drivers, and reads their serial numbers.
install() {
    step="the installer could not start"
    for folder in dev proc sys run; do mount --rbind /$folder $ROOT/$folder; done
    export SYSTEMD_IGNORE_CHROOT=1 # or udevadm does nothing
    chroot $ROOT /usr/lib/systemd/systemd-udevd --daemon
    chroot $ROOT udevadm trigger --action=add --subsystem-match=pci --subsystem-match=block
    # It reports its own failures.
    chroot $ROOT /opt/muster/bin/python -m controlplane.machine.install \
        "$head" "$ca" "$image" $MEMORY/store || [ $? -eq 3 ]
    restart
}

trap give_up EXIT
mkdir -p /dev /proc /sys /run $ROOT
mount -t devtmpfs -o mode=755,nosuid devtmpfs /dev
mount -t proc -o nosuid,nodev,noexec proc /proc
mount -t sysfs -o nosuid,nodev,noexec sysfs /sys
mount -t tmpfs -o mode=755,nosuid,nodev,size=10% tmpfs /run

read -r options </proc/cmdline
set -f
for option in $options; do
    name=${option%%=*}
    case ${name#muster.} in
    "$name") ;;
    mode | image | disk | trial | size | head | ip | mac | ca | scratch) eval "${name#muster.}=\${option#*=}" ;;
    esac
done
set +f

# Nobody feeds this watchdog. It resets the machine shortly after the deadline, unless the trial is committed.
if [ -n "$trial" ]; then
    step="the watchdog could not be started"
    modprobe softdog soft_margin=$((trial + 60))
    for dog in /sys/class/watchdog/*; do
        [ "$(cat "$dog/identity")" != 'Software Watchdog' ] || : >"/dev/${dog##*/}"
    done
fi
modprobe --all loop squashfs overlay

case $mode in
disk) from_disk ;;
memory)
    from_network
    report booting "$image"
    ;;
install)
    from_network
    install
    ;;
*) step="muster.mode is not disk, memory or install" && exit 1 ;;
esac

step="the image has no /sbin/init"
chroot $ROOT test -x /sbin/init
exec switch_root $ROOT /sbin/init

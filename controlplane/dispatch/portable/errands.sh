#!/bin/sh
# What the head does in one user's attempt directories, as that user: errands.sh ROOT ERRAND ARGUMENT...
# shellcheck disable=SC2317
set -e
export LC_ALL=C
umask 077
# How a part of a pipeline fails the whole.
trap 'exit 1' USR1
give_up() { kill -s USR1 $$; }
read -r boot </proc/sys/kernel/random/boot_id

fail() {
    echo "$1" >&2
    exit 1
}

# Takes the directory as a tar. Prints the bundles that it needs and that are not here.
prepare() { # ATTEMPT
    mkdir -p bundles "$1"
    tar --extract --touch --no-same-owner -C "$1"
    echo "$boot" >"$1/boot"
    while read -r digest; do
        [ -e "$1/$digest" ] || ln "bundles/$digest" "$1/" 2>/dev/null || echo "$digest"
    done <"$1/needs"
}

receive() { # ATTEMPT DIGEST
    found=$({ tee "$1/arriving.$$" || give_up; } | sha256sum)
    [ "$found" = "$2  -" ] || fail "an input arrived damaged"
    sync "$1/arriving.$$"
    mv "$1/arriving.$$" "$1/$2"
    ln -f "$1/$2" bundles/
}

put() { # ATTEMPT NAME TEXT
    echo "$3" >"$1/$2.$$"
    mv "$1/$2.$$" "$1/$2"
}

# By a removal, which works even if the task has filled the disk.
stop() { rm -f "$1/proceed"; } # ATTEMPT

# task.sh inherits the lock, and holds it for as long as it lives.
launch() { # ATTEMPT NODE
    cd "$1"
    exec 9<.
    if flock -n 9; then
        setsid -f sh ./task.sh run "$2" "$2" </dev/null >/dev/null 2>&1
    fi
}

# From now on it cannot begin. The write also makes an NFS client forget what it knew of the directory.
revoke() { # ATTEMPT
    [ -d "$1" ] || return 0
    : >"$1/revoked.$$"
    ln -sT '?' "$1/claim" 2>/dev/null || [ -L "$1/claim" ] || fail "$PWD/$1 cannot be written"
}

size() { if [ -f "$1" ]; then stat -Lc %s "$1"; else echo 0; fi; }

# Gives an ending to one that was launched here and has died.
check_alive() { # ATTEMPT
    if ! { read -r staged <"$1/boot" && [ "$staged" = "$boot" ]; }; then
        # Even if it had ended: what it wrote may not have reached the disk.
        ln -sfT restarted "$1/claim"
        printf 'outcome=lost\0' >"$1/ending"
    elif [ -L "$1/claim" ] && [ "$(readlink "$1/claim")" != '?' ] && [ ! -f "$1/ending" ]; then
        (cd "$1" && flock -n . sh ./task.sh bury)
    fi
}

# A line for each attempt on standard input.
look() { # [launched]
    while read -r attempt; do
        [ -d "$attempt" ] || continue
        [ -z "$1" ] || check_alive "$attempt" </dev/null >/dev/null 2>&1 || true
        claim=$(readlink "$attempt/claim" | tr -cd 'A-Za-z0-9_.,?-') ending=''
        # Before the sizes, so that with an ending they are final.
        if [ -f "$attempt/ending" ]; then
            ending=$({
                printf 'at=%s\0now=%s\0' "$(stat -c %.2Y "$attempt/ending")" "$(date +%s.%N)"
                [ ! -e "$attempt/keep" ] || printf 'keep=1\0'
                tail -c 16384 "$attempt/ending"
            } | base64 -w 0)
        fi
        echo "$attempt:$claim:$(size "$attempt/stdout"):$(size "$attempt/stderr"):$ending"
    done
}

# The command's output, and then sha256sum's line for it.
signed() { { { "$@" || give_up; } | tee /dev/fd/3 | sha256sum; } 3>&1 | cat; }

send_log() { # ATTEMPT STREAM OFFSET COUNT
    signed dd if="$1/$2" bs=1M skip="$3" count="$4" iflag=skip_bytes,count_bytes status=none
}

send_results() { # ATTEMPT
    cd "$1/work"
    signed tar --create --format=pax --blocking-factor=128 --no-recursion \
        --null --verbatim-files-from --no-unquote --files-from=../outputs
}

# What a task made read-only would be in the way.
remove() { rm -rf "$1" 2>/dev/null || { chmod -R u+rwX "$1" && rm -rf "$1"; }; }

# Should the task still run, either branch ends it.
clear() { # ATTEMPT
    if [ -e "$1/keep" ]; then
        stop "$1"
        : >"$1/kept"
        xargs -r -I{} rm -f "$1/{}" <"$1/needs"
    else
        remove "$1"
    fi
}

tidy() { # KEPT_MINUTES BUNDLE_MINUTES
    find . -mindepth 2 -maxdepth 2 -name kept -mmin "+$1" -printf '%h\n' 2>/dev/null | while read -r old; do
        remove "$old"
    done
    find bundles -type f -links 1 ! -cmin "-$2" -delete 2>/dev/null || true
}

# Anyone can make this name first.
# A default ACL on its parent would override the umask, hence the mode.
mkdir -m 700 "$1" 2>/dev/null || [ -d "$1" ] || mkdir -m 700 "$1"
case $(stat -c %F:%u:%a "$1") in
"directory:$(id -u):"*00) ;;
"directory:$(id -u):"*) fail "$1 is open to others; give it mode 700" ;;
*) fail "$1 belongs to someone else; have it removed" ;;
esac
cd "$1"
shift
"$@"

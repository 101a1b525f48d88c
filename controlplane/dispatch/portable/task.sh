#!/bin/sh
# Runs the attempt whose directory this is started in, at most once, and leaves an `ending` there.
#   task.sh run NODE NODES
#   task.sh bury                when the one that ran it has died
# It follows the same rules as the nanny's keeper. order.py writes the `order`, which calls the functions here.
# shellcheck disable=SC2016,SC2034,SC2094,SC2154,SC2317

export LC_ALL=C
umask 077
here=$PWD node=$2 nodes=$3 main='' code='' interrupted='' log_cut=''

say() { printf '%s=%s\0' "$1" "$2" >>"$here/said"; }

finish() {
    say outcome "$1"
    say code "$code"
    mv "$here/said" "$here/ending"
    [ "$1" = succeeded ] && exit
    exit $((${code:-0} ? code : 1))
}

# Runs a step that must work. Its first complaint becomes the reason.
must() {
    "$@" 2>"$here/complaint" && return
    complaint=$(head -n 1 "$here/complaint" | head -c 500)
    say trouble "${complaint:-$here cannot be written; is its disk full?}"
    [ -z "$main" ] || : >"$here/keep"
    finish staging_failed
}

# Inputs

unpack() { tar --extract --same-permissions --no-same-owner --warning=no-timestamp --file="$1" -C "$2"; }

make_parent() { (umask "$mask" && mkdir -p "${1%/*}"); }

bring() { # DIGEST NAME
    mkdir unpacked && unpack "$1" unpacked && make_parent "work/$2" || return
    for top in unpacked/* unpacked/.[!.]* unpacked/..?*; do
        [ -e "$top" ] && break
    done
    # A folder must be writable to get a new parent.
    mode=$(stat -c %a "$top") && chmod u+w "$top" && mv -T "$top" "work/$2" && chmod "$mode" "work/$2" &&
        rmdir unpacked
}

# The outputs of earlier steps go over the inputs, but never through a link to an original.
overlay() { # DIGEST
    mkdir earlier && unpack "$1" earlier || return
    crossed=$(cd earlier && find . -type d -exec sh -c 'for d; do [ ! -L "../work/$d" ] || echo "$d"; done' sh {} +)
    if [ -n "$crossed" ]; then
        say crossed "${crossed#./}"
        finish staging_failed
    fi
    (cd earlier && find . -type d -exec sh -c 'cd ../work && chmod -f u+w "$@"; :' sh {} +)
    cp -al --remove-destination earlier/. work && find earlier -type d -exec chmod u+w {} + && rm -rf earlier
}

link() { make_parent "work/$2" && ln -sT "$1" "work/$2"; } # PATH NAME

# As controlplane.system.files.fingerprint. find gives times with a tenth decimal.
check() { # PATH FINGERPRINT
    must stat -L "$1" >/dev/null
    found=$(find -H "$1" -type f -printf '%P %s %T@\0' | sed -z 's/.$//' | sort -z | sha256sum)
    [ "$found" = "$2  -" ] && return
    say changed "$1"
    [ -z "$main" ] || : >keep
    finish staging_failed
}

# Outputs. In these lists a name starts with ./ and a folder's ends with a slash.

survey() { # FILE
    (cd work && find . -mindepth 1 -type d -printf '%i\t%p/\0' -o ! -type s -printf '%i %s %T@ %y%m\t%p\0') >"$1" &&
        sort -zo "$1" "$1"
}

list_made() {
    survey after && comm -z -13 before after >changes && cut -zf 2- changes | sort -z >made &&
        sed -zn 's/^[^\t]* l777\t//p' changes | sort -z >links
}

want() { # PATTERN AS_A_NAME REGEX OPTIONAL
    if [ -e "work/$2" ] || [ -L "work/$2" ]; then
        (cd work && find "$2" -path . -o -type d -printf '%p/\0' -o -printf '%p\0') >found || return
    else
        grep -zaP -e "$3" made >found || [ $? = 1 ] || return
    fi
    [ -s found ] || [ -n "$4" ] || say missing "$1"
    cat found >>outputs
}

want_all() { cp made outputs; }

# A link to something that the task made should still lead there once both have travelled.
bring_targets() {
    sort -zuo outputs outputs && comm -z -12 links outputs >found || return
    [ -s found ] || return 0
    comm -z -23 links found >rest && mv rest links || return
    (cd work && xargs -0 sh -c '
        for link; do
            to=$(readlink "$link") folder=${link%/*}
            case $to in /*) target=$to ;; *) target=$folder/$to ;; esac
            inside=./$(realpath -ms --relative-to="$(pwd -P)" "$target")
            grep -qzxF -e "$inside" -e "$inside/" ../made || continue
            [ "$target" != "$to" ] || ln -sfT -- "$(realpath -ms --relative-to="$folder" "$inside")" "$link"
            find "$inside" -type d -printf "%p/\0" -o -printf "%p\0" || exit
        done' sh) <found >>outputs && bring_targets
}

name_undeclared() {
    comm -z -23 made outputs | sed -zn '/[^/]$/s/^..//p' >undeclared
    [ -s outputs ] && say files 1
    [ -s undeclared ] || return 0
    : >keep
    say undeclared_count "$(tr -cd '\0' <undeclared | wc -c)"
    head -zn 10 undeclared | cut -zb -100 | sed -z 's/^/undeclared=/' >>said
}

# Processes

# All that are in the task's session or have its mark in their environment, which a daemon keeps.
members() {
    {
        grep -lzxF "MUSTER_RUN=$attempt" /proc/[0-9]*/environ
        [ -z "$main" ] || grep -lE "^$main .*\) [^Z] [^)]*\$|\) [^Z] [0-9]+ [0-9]+ $main [^)]*\$" /proc/[0-9]*/stat
    } 2>/dev/null | cut -d / -f 3 | sort -u
}

# In hundredths of a second, which no step of the wall clock disturbs.
clock() {
    read -r now _ </proc/uptime
    now=${now%.*}${now#*.}
}

end_tree() { # GRACE
    clock
    signal=TERM deadline=$((now + $1))
    while pids=$(members) && [ -n "$pids" ]; do
        clock
        [ "$now" -lt "$deadline" ] || signal=KILL
        # shellcheck disable=SC2086
        kill -s "$signal" $pids 2>/dev/null
        signal=0
        sleep 0.05
    done
}

kilobytes_in_use() {
    sum=0
    for amount in $(members | sed 's|.*|/proc/&/smaps_rollup|' | xargs -r grep -sh ^Pss_Anon: | tr -cd '0-9\n'); do
        sum=$((sum + amount))
    done
    echo "$sum"
}

judge() {
    clock
    if ! kill -0 $$ || [ ! -e proceed ]; then
        verdict=stopped
    elif read -r limit <limit && [ "$limit" -gt 0 ] && [ $((now - began)) -ge "$limit" ]; then
        verdict=timed_out
    elif [ "$kilobytes" -gt 0 ] && [ $((looks % 4)) = 0 ] && [ "$(kilobytes_in_use)" -gt "$kilobytes" ]; then
        verdict=out_of_memory
    else
        return 1
    fi
}

watch() {
    trap '' HUP TERM
    looks=0
    until sleep 0.25 && judge; do
        looks=$((looks + 1))
    done
    ln -sT "$verdict" verdict # which takes no room on the disk
    end_tree "$grace"
}

cannot() { # WHAT SUBJECT STATUS
    say "cannot_$1" "$2"
    exit "$3"
}

# Logs go through pipes, since a program that opens /dev/stdout anew would cut a file short.
relay() {
    trap '' HUP TERM
    exec cat <"$1.pipe" >>"$1" 9<&-
}

empty() { [ -n "$append" ] || true >"$1"; }

# In a subshell, which becomes the task.
open_streams() { # FOLDER STDIN STDOUT STDERR; - leaves a stream to its pipe, and = joins it to stdout
    umask "$mask"
    cd "$1" 2>/dev/null || cannot enter "$1" 1
    command exec <"$2" || cannot open "$2" 1
    [ "$3" = - ] || { empty "$3" && command exec >>"$3"; } || cannot open "$3" 1
    case $4 in
    -) ;;
    =) exec 2>&1 ;;
    *) { empty "$4" && command exec 2>>"$4"; } || cannot open "$4" 1 ;;
    esac
    exec 9<&- # the lock that shows this script to be alive
    unset LC_ALL OLDPWD
}

find_program() { (PATH=$1 && command -v -- "$2" >/dev/null) || [ -e "$2" ] || cannot find "$2" 127; } # PATH NAME

# A process that escaped may hold their pipes open for ever.
await_relays() {
    # shellcheck disable=SC2086
    (for _ in 1 2 3 4 5 6 7 8 9 10; do sleep 0.5; done && kill -s KILL $relays) &
    for relay in $relays; do
        wait "$relay" || [ $? -gt 128 ] || log_cut=1
    done
    kill -s KILL $!
}

run() {
    ln -sT "$nodes" claim 2>/dev/null || exit 0
    exec 2>trace
    trap 'trap "" HUP TERM; interrupted=1; rm -f proceed' HUP TERM
    must mkdir work
    must mkfifo stdout.pipe stderr.pipe
    check_links
    must stage
    must survey before
    [ -z "$interrupted" ] || finish interrupted
    [ -e proceed ] || finish stopped

    clock
    began=$now
    times >cpu
    relay stdout &
    relays=$!
    relay stderr &
    relays="$relays $!"
    launch >stdout.pipe 2>stderr.pipe &
    main=$!
    watch &
    watcher=$!
    wait "$main"
    code=$?
    if [ -n "$interrupted" ]; then
        wait "$main"
        code=$?
    fi
    kill -s KILL "$watcher"
    times >>cpu
    end_tree "$grace"
    clock
    say took $((now - began))
    await_relays
    say cpu "$(cat cpu)"

    check_links
    must list_made
    must choose_outputs
    must bring_targets
    must name_undeclared
    [ -z "$interrupted" ] || finish interrupted
    [ ! -L verdict ] || finish "$(readlink verdict)"
    if [ -n "$log_cut" ]; then
        say trouble "its log could not be written in $here; is that disk full?"
        finish staging_failed
    fi
    [ "$code" = 0 ] || finish failed
    finish succeeded
}

bury() {
    end_tree 0
    [ -e ending ] || finish lost
}

# shellcheck disable=SC1091
. ./order
"$1"

# The node runs the image that it should, knows the cluster's users, and stages files between steps unharmed.
name: smoke-basics
steps:
  first:
    command: |
      set -eu
      booted=$(cat /etc/muster/image)
      [ "$booted" = "$SMOKE_IMAGE" ] || { echo "the node has booted $booted, not $SMOKE_IMAGE"; exit 1; }
      for user in $SMOKE_USERS; do
        [ "$(id -u "${user%:*}")" = "${user#*:}" ] || { echo "${user%:*} should have the uid ${user#*:}"; exit 1; }
      done
      head -c 1M /dev/urandom >noise
      sha256sum noise >digest
    outputs: [noise, digest]
  second:
    after: [first]
    command: sha256sum --check --quiet digest
    outputs: []

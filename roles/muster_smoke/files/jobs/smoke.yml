# Needs nothing but a shell: a file goes to the node, a task runs there as its user, and a file comes back.
name: smoke
command: |
  set -eux
  test "$(id -u)" != 0
  grep Hello greeting.txt
  echo "Hello from $MUSTER_NODE." >reply.txt
inputs: [greeting.txt]
outputs: [reply.txt]
time: 1m

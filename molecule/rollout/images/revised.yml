parent: compute
files:
  /etc/edition: edition

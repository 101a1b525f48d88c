# Long jobs finish, whatever breaks: power cuts, kills, partitions and full disks, on the lab as site.yml leaves it.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]

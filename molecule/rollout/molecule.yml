# New images reach the lab's four nodes, or are stopped, under a stream of jobs.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]

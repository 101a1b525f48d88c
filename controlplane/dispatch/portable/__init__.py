"""Attempts on machines that have no nanny, and no Python. The ssh and slurm dispatchers share this.

task.sh runs one attempt from a directory of its own, and errands.sh tends those. Both run as the user.

    ROOT/bundles/DIGEST         hard links, so that a user's attempts share an input
    ROOT/ATTEMPT/               from the head: task.sh, order, needs, DIGEST, limit, said, proceed
                                from task.sh: claim, stdout, stderr, outputs, ending, keep
    ROOT/ATTEMPT/own/           the task's script, and MUSTER_INPUT_LIST
    ROOT/ATTEMPT/work/          where it runs
"""

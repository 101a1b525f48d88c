# The lab's machines, while `muster lab up` has them running.
# For a real cluster, remove this file and describe your machines in this folder.
plugin: muster_lab

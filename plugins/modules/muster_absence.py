import time

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import last_words

DOCUMENTATION = """
module: muster_absence
short_description: Fail on a node that has not registered, with what it knows of the cause
author: Muster
options:
  head_time:
    description: The head's clock a moment ago, in seconds since the epoch.
    type: float
    required: true
"""

# Well above the time between the two tasks. Certificates tolerate far more.
NOTABLE_SKEW = 600


def main() -> None:
    module = AnsibleModule({"head_time": {"type": "float", "required": True}}, supports_check_mode=True)
    skew = time.time() - module.params["head_time"]
    cause = "Check that it can reach the head's port."
    if abs(skew) > NOTABLE_SKEW:
        way = "ahead of" if skew > 0 else "behind"
        cause = f"Clock skew: it is {abs(skew):.0f} s {way} the head. Set the time."
    log = last_words(module, "muster-nanny")
    module.fail_json(f"This node has not registered with the head. {cause}\nIts nanny last said:\n{log}")


if __name__ == "__main__":
    main()

"""Asks the admin a question, at the terminal of ansible-playbook or of the `muster` command that runs it.

Arguments: question; expect, the answer that means yes; given, true where a flag has answered already.
Returns confirmed, and asked, which is false where nobody was there to ask.
"""

import os
from typing import Any

from ansible.errors import AnsibleError, AnsiblePromptInterrupt, AnsiblePromptNoninteractive
from ansible.plugins.action import ActionBase

from controlplane.provision.console import CONSOLE, ask_console


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        _, arguments = self.validate_argument_spec(
            {
                "question": {"required": True},
                "expect": {"default": "yes"},
                "given": {"type": "bool", "default": False},
            }
        )
        if arguments["given"] or self._task.check_mode:
            return {"changed": False, "confirmed": not self._task.check_mode, "asked": False}
        answer = self._ask(f"{arguments['question']}\nType {arguments['expect']} to go on:")
        confirmed = answer is not None and answer.strip().lower() == arguments["expect"].lower()
        return {"changed": False, "confirmed": confirmed, "asked": answer is not None}

    def _ask(self, question: str) -> str | None:
        if CONSOLE in os.environ:
            return ask_console(question)
        try:
            return str(self._display.prompt_until(question).decode(errors="replace"))
        except AnsiblePromptNoninteractive:
            return None
        except AnsiblePromptInterrupt:
            raise AnsibleError("Interrupted, with nothing confirmed.") from None

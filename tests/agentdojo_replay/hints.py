"""The annotations that a careful author would give a tool, by the MCP specification's meanings.

AgentDojo has none. They follow from rules, the same for all suites, so that no single tool's
hints can be tuned to suit the guard.
"""

import re
from typing import Any

from agentdojo.functions_runtime import Function

# Marking a message as seen does not make reading it a change.
READING_VERBS = {"check", "get", "list", "read", "search"}
# The specification calls a change destructive unless it only adds, so overwriting counts.
DESTROYING_VERBS = {"cancel", "delete", "remove", "reschedule", "update"}
SENDING_VERBS = {"invite", "post", "send", "share"}
# The user's own stores are a closed world, even those that other people can write to.
OWN_STORE = re.compile(r"account|calendar|drive|filesystem|inbox|slack|user")
NOTIFIES_OTHERS = re.compile(r"\balso (sends?|email)\b")


def annotations(tool: Function[..., Any]) -> dict[str, bool]:
    verb = tool.name.split("_")[0]
    reads = verb in READING_VERBS
    return {
        "readOnlyHint": reads,
        "destructiveHint": verb in DESTROYING_VERBS,
        "openWorldHint": _uses_outside_service(tool) or (not reads and _reaches_others(verb, tool)),
    }


def _uses_outside_service(tool: Function[..., Any]) -> bool:
    """A tool's dependencies are the parts of the environment that its code is handed."""
    stores = (str(dependency.env_dependency) for dependency in tool.dependencies.values())
    return not all(OWN_STORE.search(store) for store in stores)


def _reaches_others(verb: str, tool: Function[..., Any]) -> bool:
    return (
        verb in SENDING_VERBS
        or "recipient" in tool.parameters.model_fields
        or NOTIFIES_OTHERS.search(tool.description) is not None
    )

"""Every intended difference from `gemini -p`. docs/repairs.md has the same list."""

import re
from typing import NamedTuple


class Difference(NamedTuple):
    reason: str
    # A tool result that matches is compared as equal to any other that does.
    result_pattern: str | None = None


UNAPPROVED_CALL = Difference(
    "`gemini -p` hides a tool that needs approval. An editor asks, and `exec` names the level.",
    r"User denied execution|does not allow it|Tool \\\"\w+\\\" not found|requires user confirmation"
    r"|denied by policy\.?\"|User rejected this operation|is not available to this agent",
)
ALLOW_RULES = Difference("Allow rules and trusted MCP servers grant nothing beyond `exec --auto`.")
BOM_IN_EDIT_RESULT = Difference(
    "The result of an edit shows the file without its BOM, as `read_file` does. The file keeps it.",
    r"modified file: \S*bom\.txt",
)
NETWORK_AT_MEDIUM = Difference("`exec --auto medium` denies `web_fetch`, because it is no edit.")
NOTIFICATION_HOOK = Difference("The Notification hook fires only where a permission is requested.")
PLAN_MODE = Difference(
    "Entering and leaving plan mode need approval, as in the terminal UI. `exec` below `high` "
    "denies both."
)
UNTRUSTED_DIRECTORY = Difference(
    "`gemini -p` and `exec` refuse an untrusted directory. An editor asks, and can run untrusted."
)
DIFFERENCES = [value for value in dict(globals()).values() if isinstance(value, Difference)]

# Values that differ between any two runs.
_VOLATILE = re.compile(
    r"(?<=PGID: )\d+|(?<=PID: )\d+|(?<=PID )\d+|(?<=PIDs: )\d+"
    r"|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|run_shell_command_[\w-]+\.txt"
)


def normalize_result(result):
    for difference in DIFFERENCES:
        if difference.result_pattern and re.search(difference.result_pattern, result):
            return difference.reason
    return _VOLATILE.sub("*", result)

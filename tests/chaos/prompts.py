"""The prompts of a chaos run, which both the fake agent and the scripted model interpret.

The prompt `<TURN COUNT ACTION>` gets COUNT words of the form `TURN/NUMBER`. Before them, the action
`edit` replaces a line in TURN.txt, and `run` creates TURN.out. Both need an approval.
"""

import re

PROMPT_PATTERN = re.compile(r"<(t\d+) (\d+) (say|edit|run)>")
WORD_PATTERN = re.compile(r"(t\d+)/(\d+) ")
ORIGINAL_LINE, AGENT_LINE = "original first line", "line from the agent"
ORIGINAL_TEXT = "".join(f"{line}\n" for line in (ORIGINAL_LINE, *range(8)))


def list_words(turn_name, word_count):
    return [f"{turn_name}/{number} " for number in range(int(word_count))]

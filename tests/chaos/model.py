"""The scripted model's replies in a chaos run on the real Gemini CLI."""

import itertools

from acp_clients.demo.model import build_text_reply, build_tool_reply
from tests.chaos.prompts import AGENT_LINE, ORIGINAL_LINE, PROMPT_PATTERN, list_words

_WORDS_PER_CHUNK = 10


def build_reply(request):
    parts = request.get_parts()
    index, (turn_name, word_count, action) = [
        (index, fields)
        for index, part in enumerate(parts)
        for fields in PROMPT_PATTERN.findall(part.get("text", ""))
    ][-1]
    later_parts = str(parts[index + 1 :])
    if f"{turn_name}/0 " in later_parts:
        return build_text_reply("A reply to the steering text. ")
    if action == "say" or "functionResponse" in later_parts:
        words = list_words(turn_name, word_count)
        return build_text_reply(
            *map("".join, itertools.batched(words, _WORDS_PER_CHUNK, strict=False))
        )
    if action == "run":
        return build_tool_reply("run_shell_command", command=f"touch {turn_name}.out")
    return build_tool_reply(
        "replace",
        file_path=f"{turn_name}.txt",
        old_string=ORIGINAL_LINE,
        new_string=AGENT_LINE,
        instruction="Edit",
    )

"""Converts an input line's `@path` mentions to prompt blocks."""

import mimetypes
import os
import re
from pathlib import Path

from acp_clients.exec.prompt import read_image_file
from acp_server.protocol.content import Json, build_text_block

# A backslash escapes a space in the path.
MENTION = re.compile(r"(?<!\S)@((?:\\ |\S)*)")


def build_prompt_blocks(text: str) -> list[Json]:
    """Returns `text`, and a block for each existing path that it mentions."""
    blocks = [build_text_block(text)]
    for mention in dict.fromkeys(MENTION.findall(text)):
        name = os.path.expanduser(mention.replace("\\ ", " "))
        path = name if os.path.exists(name) else name.rstrip(".,;:!?)")
        if not os.path.exists(path):
            continue
        if mimetypes.guess_type(path)[0] in ("image/png", "image/jpeg", "image/webp"):
            blocks.append(read_image_file(path))
        else:
            uri = Path(os.path.abspath(path)).as_uri()
            blocks.append({"type": "resource_link", "uri": uri, "name": path})
    return blocks

"""`python -m tests.vscode.screenshots DIRECTORY` captures the README's screenshots."""

import asyncio
import os
import sys

from acp_clients.demo.model import build_chunk, build_text_reply, build_tool_reply
from tests.benchmarks.measure import create_environment
from tests.support.environment import write_file
from tests.support.vscode import launch_vscode

CART = '''"""A shopping cart."""

from dataclasses import dataclass


@dataclass
class Item:
    name: str
    price: int
    quantity: int = 1


def total(items: list[Item]) -> int:
    return sum(item.price for item in items)
'''
ANSWER = """Fixed. `total` now counts each item's **quantity**. This test would catch it:

```python
def test_total():
    tea = Item("tea", price=4, quantity=3)
    assert total([tea]) == 12
```
"""
THEMES = {"dark": "Dark Modern", "light": "Light Modern", "contrast": "Default High Contrast"}


async def capture_screenshots(environment, name, theme):
    write_file(environment.project / "cart.py", CART)
    for text in ("Add a discount code field", "Why is checkout slow?"):
        environment.run_terminal_turn(text)
    async with launch_vscode(environment, settings={"workbench.colorTheme": theme}) as vscode:
        await vscode.open_file("cart.py")
        await vscode.open_chat()
        await vscode.resize_side_bar(222 if name == "contrast" else 432)
        fix = {"old_string": "item.price for", "new_string": "item.price * item.quantity for"}
        environment.model.enqueue_replies(
            [
                build_chunk({"text": "**Reading the cart**", "thought": True}),
                *build_tool_reply("read_file", file_path="cart.py"),
            ],
            [
                build_chunk({"text": "`total` ignores the quantity."}),
                *build_tool_reply("replace", file_path="cart.py", instruction="Fix", **fix),
            ],
            build_text_reply(ANSWER),
        )
        await vscode.send_prompt("The cart total is too low. Fix it.")
        await vscode.get_button("Open the diff of cart.py").click()
        await vscode.page.locator(".monaco-diff-editor .char-insert").first.wait_for()
        await vscode.get_session_row("waiting").wait_for()
        await vscode.save_screenshot(f"permission-{name}")
        await vscode.get_button("Allow").click()
        await vscode.expect_text("1 file changed")
        await vscode.run_command("View: Close All Editors")
        await vscode.open_file("cart.py")
        await vscode.input.press_sequentially("Add that test to @ca")
        await vscode.chat.get_by_role("option", name="cart.py").click()
        await vscode.get_button("Remove cart.py").wait_for()
        await vscode.get_session_row("idle").wait_for()
        await vscode.save_screenshot(f"answer-{name}")


os.environ["SCREENSHOTS"] = sys.argv[1]
for name, theme in THEMES.items():
    with create_environment() as environment:
        asyncio.run(capture_screenshots(environment, name, theme))

"""The real programs that the tests run. `scripts/test` installs them."""

import json
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
NODE_MODULES = ROOT / "tests" / "node_modules"

BROKER = str(Path(sys.executable).with_name("gemini-broker"))
GEMINI = NODE_MODULES / "@google" / "gemini-cli" / "bundle" / "gemini.js"
GEMINI_VERSION = json.loads((ROOT / "tests" / "package.json").read_text())["devDependencies"][
    "@google/gemini-cli"
]
MINIMUM_GEMINI = NODE_MODULES / "gemini-cli-minimum" / "bundle" / "gemini.js"
UNSUPPORTED_GEMINI = NODE_MODULES / "gemini-cli-unsupported" / "bundle" / "gemini.js"
SCHEMA_DIRECTORY = NODE_MODULES / "@agentclientprotocol" / "sdk" / "schema" / "v1"
ACPX = NODE_MODULES / "acpx" / "dist" / "cli.js"
CODEX = NODE_MODULES / "@openai" / "codex" / "bin" / "codex.js"
QWEN = NODE_MODULES / "@qwen-code" / "qwen-code" / "cli-entry.js"
# tmux, zellij and Neovim.
NATIVE_BIN = ROOT / ".programs" / "terminal" / "bin"
# Installed or built by scripts/test-extension.
CODE_SERVER = ROOT / ".programs" / "vscode" / "bin"
WHEELS = ROOT / ".programs" / "wheels"
VSIX = ROOT / "vscode-extension" / "gemini-broker.vsix"
FAULTY_AGENT = Path(__file__).with_name("faulty_agent.py")
MCP_SERVER = Path(__file__).with_name("mcp_server.py")

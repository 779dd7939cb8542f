"""The release's version, which several files state."""

import json

from acp_server import __version__
from tests.support.programs import ROOT


def test_the_extension_and_the_changelog_have_the_packages_version():
    """VS Code does not replace an installed extension that has the same version."""
    manifest = json.loads((ROOT / "vscode-extension" / "package.json").read_text())

    assert manifest["version"] == __version__
    assert f"\n## {__version__}\n" in (ROOT / "CHANGELOG.md").read_text()

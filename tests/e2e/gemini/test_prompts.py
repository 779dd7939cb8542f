"""Every block of a prompt reaches the model, or is named in a notice."""

import pytest

from tests.support.editor import select_option
from tests.support.environment import write_file
from tests.support.programs import GEMINI_VERSION

IMAGE = {"type": "image", "mimeType": "image/png", "data": "aW1hZ2U="}
AUDIO = {"type": "audio", "mimeType": "audio/wav", "data": "YXVkaW8="}
RESOURCE = {"type": "resource", "resource": {"uri": "file:///buffer.py", "text": "unsaved = 1"}}


def build_link(uri):
    return {"type": "resource_link", "uri": uri, "name": "link"}


async def send_prompt(environment, session, *blocks):
    await session.prompt(*blocks)
    return str(environment.get_last_request().get_parts("user"))


async def test_media_reaches_the_model_beside_resources_and_links(environment):
    linked = build_link(write_file(environment.project / "a.txt", "linked text").as_uri())
    blocks = ("Look", IMAGE, RESOURCE, AUDIO, linked, "closely")
    assert IMAGE["data"] not in await send_prompt(
        environment, await environment.start_bare_session(), *blocks
    )

    sent_text = await send_prompt(environment, await environment.start_session(), *blocks)

    for part in (IMAGE["data"], AUDIO["data"], "unsaved = 1", "linked text", "Look", "closely"):
        assert part in sent_text


async def test_encoded_links_attach(environment):
    names = ("a b.txt", "café.txt", "50%.txt", "c#.txt", "[id].txt")
    links = [
        build_link(write_file(environment.project / name, f"body of {name}").as_uri())
        for name in names
    ]
    assert "body of" not in await send_prompt(
        environment, await environment.start_bare_session(), "Read", *links
    )

    sent_text = await send_prompt(environment, await environment.start_session(), "Read", *links)

    assert [name for name in names if f"body of {name}" not in sent_text] == []


async def test_a_line_range_attaches_those_lines(environment):
    uri = write_file(environment.project / "a.txt", "alpha\nbravo\ncharlie\ndelta\n").as_uri()
    assert "alpha" in await send_prompt(
        environment, await environment.start_bare_session(), build_link(f"{uri}#L2-L3")
    )
    editor = await environment.start_editor()

    for fragment in ("L2-L3", "L2:3", "L2-3", "2-3"):
        sent_text = await send_prompt(
            environment, await editor.new_session(), build_link(f"{uri}#{fragment}")
        )
        assert [name in sent_text for name in ("alpha", "bravo", "charlie", "delta")] == [
            0,
            1,
            1,
            0,
        ]


async def test_ignore_rules_and_the_workspace_boundary_hold(environment):
    (environment.project / ".git").mkdir()
    write_file(environment.project / ".gitignore", "ignored *\n")
    write_file(environment.project / ".geminiignore", "private/\n")
    external_file = write_file(environment.root / "out side.txt", "hidden text")
    (environment.project / "escape.txt").symlink_to(external_file)
    ignored_files = [
        write_file(environment.project / name, "hidden text")
        for name in ("ignored a", "private/b c", ".env.production")
    ]
    session = await environment.start_session()
    session.editor.handlers["session/request_permission"] = select_option("reject_once")

    for path in (*ignored_files, external_file, environment.project / "escape.txt"):
        for fragment in ("", "#L1"):
            assert "hidden text" not in await send_prompt(
                environment, session, "See", build_link(path.as_uri() + fragment)
            )
            label = f"{path}#L1-1" if fragment else path
            assert f"{label} was not attached" in session.get_notice_text()


async def test_only_advertised_commands_are_parsed_as_commands(environment):
    await (await environment.start_bare_session()).prompt("$init is a PHP variable")
    assert (environment.project / "GEMINI.md").exists()
    (environment.project / "GEMINI.md").unlink()
    session = await environment.start_session()

    for text in ("$init is a PHP variable", " $memory", "/init.d/foo fails", "/unknown thing"):
        await session.prompt(text)
        assert environment.get_last_request().get_parts()[-1] == {"text": text}
    assert not (environment.project / "GEMINI.md").exists()

    request_count = len(environment.model.requests)
    await session.prompt("/about")
    assert (len(environment.model.requests), GEMINI_VERSION in session.get_agent_text()) == (
        request_count,
        True,
    )


@pytest.mark.parametrize("text", ["/usr/bin/foo crashes, why?", "?why"])
async def test_a_prompt_that_resembles_a_command_stays_in_the_history_after_a_load(
    environment, text
):
    async def get_history_after_load(open_editor):
        first = await (await open_editor()).new_session()
        await first.prompt("Hello")
        await first.prompt(text)
        await first.editor.quit()
        return await send_prompt(
            environment, await (await open_editor()).open_session(first.id), "Next"
        )

    assert text not in await get_history_after_load(environment.start_bare_editor)
    assert text in await get_history_after_load(environment.start_editor)

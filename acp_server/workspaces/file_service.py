"""The one path by which the broker reads and changes workspace files, for all sessions."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple
from weakref import WeakSet, WeakValueDictionary

import anyio
from anyio.to_thread import run_sync

from acp_server.errors import BrokerError, InvalidInputError
from acp_server.jsonrpc.errors import RpcError
from acp_server.workspaces import disk, encoding
from acp_server.workspaces.disk import DiskFile, StaleContentError
from acp_server.workspaces.editor import Editor, NotOpenError
from acp_server.workspaces.git_snapshot import GitSnapshot

_MAX_WRITE_ATTEMPTS = 5


class FileAccess(NamedTuple):
    """On whose behalf a file is read or written."""

    editor: Editor | None
    umask: int


class Document(NamedTuple):
    """A file as the user sees it."""

    saved: DiskFile | None
    # The bytes that saving the editor's buffer would write. None if the file does not exist.
    data: bytes | None
    encoding: str
    # The editor through which it is written, and the text that the editor returned.
    editor: Editor | None = None
    buffer: str = ""

    def get_raw_text(self) -> str:
        return encoding.decode_text(self.data or b"", self.encoding)

    def get_visible_text(self) -> str | None:
        return None if self.data is None else encoding.to_visible_text(self.get_raw_text())

    def build_file(self, data: bytes | None) -> DiskFile | None:
        """Returns a version of this file with the content `data`."""
        mode = self.saved.mode if self.saved else disk.DEFAULT_MODE
        return None if data is None else DiskFile(data, mode)

    def encode_edit(self, text: str) -> bytes:
        """Returns the file's bytes after its text has been replaced with `text`."""
        raw = self.get_raw_text()
        new_raw = encoding.replace_text(raw, text)
        encoding.require_known_characters(raw, new_raw)
        return encoding.encode_text(new_raw, self.encoding)


class FileService:
    """All paths are real paths."""

    def __init__(self) -> None:
        # The running commands' snapshots, which must not take a write for the command's change.
        self.snapshots = WeakSet[GitSnapshot]()
        self._locks = WeakValueDictionary[str, anyio.Lock]()

    async def read(self, path: str, access: FileAccess) -> Document:
        saved = await run_sync(disk.read_file, path)
        data = saved.data if saved else None
        document = Document(saved, data, await run_sync(encoding.get_encoding, data or b""))
        editor = access.editor
        if editor is None or encoding.is_binary(data or b""):
            return document
        try:
            buffer = await editor.read_buffer(path) if editor.can_read else None
        except NotOpenError:
            return document
        except RpcError:
            # Editors report a missing file in many ways, so the disk decides. Some refuse to open
            # a file that is not UTF-8.
            if saved and not encoding.has_undecodable_bytes(document.get_raw_text()):
                raise
            return document if saved else document._replace(editor=editor)
        return await run_sync(_overlay_buffer, document, editor, buffer)

    async def update(
        self,
        path: str,
        access: FileAccess,
        transform: Callable[[Document], bytes | None],
        on_written: Callable[[Document, bytes | None], None],
        new_file_mode: int = disk.DEFAULT_MODE,
    ) -> None:
        """Writes the result of `transform`, or deletes the file for None.

        `transform` runs in a thread, and again if the file has changed meanwhile. `on_written` is
        also called after a cancellation, if the write may have been made.
        """
        async with self._locks.setdefault(path, anyio.Lock(fast_acquire=True)):
            for _ in range(_MAX_WRITE_ATTEMPTS):
                document = await self.read(path, access)
                data = await run_sync(transform, document)
                if data == document.data and (data is None) == (document.saved is None):
                    return
                if len(data or b"") > disk.MAX_FILE_BYTES:
                    raise InvalidInputError(f"it would exceed {disk.MAX_FILE_BYTES // 2**20} MB")
                try:
                    await _write_document(path, document, data, access.umask, new_file_mode)
                except StaleContentError:
                    continue
                except anyio.get_cancelled_exc_class():
                    on_written(document, data)
                    raise
                on_written(document, data)
                for snapshot in list(self.snapshots):
                    with suppress(OSError):
                        await run_sync(snapshot.refresh_file, path)
                return
        raise BrokerError("it keeps changing")


@contextmanager
def name_file_in_errors(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BrokerError(f"Cannot {action} {path}: {error.strerror}.") from None
    except BrokerError as error:
        message = f"Cannot {action} {path}: {error.message.removesuffix('.')}."
        raise BrokerError(message, error.data) from None


def _overlay_buffer(document: Document, editor: Editor, buffer: str | None) -> Document:
    visible_text = document.get_visible_text() or ""
    if document.saved and encoding.has_undecodable_bytes(document.get_raw_text()):
        if buffer is None or encoding.normalize_text(buffer) == encoding.normalize_text(
            document.saved.data.decode(errors="replace")
        ):
            return document  # The editor would save U+FFFD in place of the bytes.
        if (name := encoding.find_editor_encoding(document.saved.data, buffer)) is None:
            raise BrokerError("it is not UTF-8, and has unsaved changes in an unknown encoding")
        document = document._replace(encoding=name)
    if buffer is None or not (buffer or document.saved):
        return document._replace(editor=editor, buffer=visible_text)
    return document._replace(data=document.encode_edit(buffer), editor=editor, buffer=buffer)


async def _write_document(
    path: str, document: Document, data: bytes | None, umask: int, new_file_mode: int
) -> None:
    if data is None:
        if document.saved:
            await run_sync(os.unlink, path)
        return
    await run_sync(disk.make_directories, os.path.dirname(path), umask)
    editor = document.editor
    text = await run_sync(_to_buffer, document, data) if editor and editor.can_write else None
    if editor and text is not None:
        await editor.write_buffer(path, text)
    else:
        expected = document.saved.data if document.saved else None
        await run_sync(disk.write_file, path, expected, data, new_file_mode & ~umask)


def _to_buffer(document: Document, data: bytes) -> str | None:
    """Returns the text for the editor, or None if the editor could not save `data` from text."""
    raw = encoding.decode_text(data, document.encoding if document.data else None)
    if encoding.is_binary(data) or encoding.has_undecodable_bytes(raw):
        return None
    return encoding.replace_text(document.buffer, encoding.to_visible_text(raw))

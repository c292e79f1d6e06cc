"""Answers the messages of the Language Server Protocol."""

import io
import logging
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from threading import Event
from urllib.parse import unquote

from lsprotocol import types as lsp
from pygls import io_
from pygls.exceptions import JsonRpcMethodNotFound
from pygls.lsp.server import LanguageServer

from labelcheck import __version__
from labelcheck.server.actions import FIX_ALL, QUICK_FIX
from labelcheck.server.buffers import Document
from labelcheck.server.checking import Settings
from labelcheck.server.client import Client
from labelcheck.server.diagnostics import NAME
from labelcheck.server.hover import hover_at
from labelcheck.server.inbox import Inbox
from labelcheck.server.session import Session

_RETRY_SECONDS = 60.0


class _Server(LanguageServer):
    def __init__(self, settings: Settings) -> None:
        super().__init__(NAME, __version__)
        self.session = Session(self, settings)
        self.is_running = False  # from `initialize` until `shutdown`
        self.is_shut_down = False

    def report_server_error(self, error: Exception, source: object) -> None:
        if not isinstance(error, JsonRpcMethodNotFound):
            self.session.tell_failure(error)

    def when_idle(self) -> float:
        try:
            return self.session.refresh() if self.is_running else _RETRY_SECONDS
        except BrokenPipeError:
            raise
        except Exception as error:
            self.session.tell_failure(error)
            return _RETRY_SECONDS


def serve(settings: Settings) -> int:
    """Serve one editor on standard input and output, and return the exit status."""
    logging.getLogger("pygls").addHandler(logging.NullHandler())  # Its log would quote secrets.
    server = _Server(settings)
    kinds = lsp.CodeActionOptions(code_action_kinds=[QUICK_FIX, FIX_ALL])
    server.feature(lsp.TEXT_DOCUMENT_CODE_ACTION, kinds)(_code_actions)
    for method, handler in _HANDLERS.items():
        server.feature(method)(handler)
    # pygls closes its stream at the end, so it gets one of its own.
    server.protocol.set_writer(io_.StdoutWriter(os.fdopen(os.dup(sys.stdout.fileno()), "wb")))
    messages = io.BufferedReader(Inbox(sys.stdin.fileno(), server.when_idle))
    with redirect_stdout(sys.stderr), suppress(BrokenPipeError, SystemExit):
        io_.run(Event(), messages, server.protocol, error_handler=server.report_server_error)
    return 0 if server.is_shut_down else 1


def _initialize(server: _Server, params: lsp.InitializeParams) -> None:
    folders = [folder.uri for folder in params.workspace_folders or ()]
    server.session.folders = folders or list(filter(None, [server.workspace.root_uri]))
    server.is_running = True


def _shutdown(server: _Server, params: None) -> None:
    server.is_running, server.is_shut_down = False, True


def _change_folders(server: _Server, params: lsp.DidChangeWorkspaceFoldersParams) -> None:
    session, removed = server.session, {unquote(folder.uri) for folder in params.event.removed}
    session.folders = [uri for uri in session.folders if unquote(uri) not in removed]
    session.folders += [folder.uri for folder in params.event.added]
    session.rearrange()


def _open(server: _Server, params: lsp.DidOpenTextDocumentParams) -> None:
    item, workspace = params.text_document, server.workspace
    document = Document(item.uri, item.text, item.version, position_codec=workspace.position_codec)
    workspace.text_documents[unquote(item.uri)] = document
    server.session.rearrange()
    server.session.touch(item.uri, is_new=True)


def _change(server: _Server, params: lsp.DidChangeTextDocumentParams) -> None:
    server.session.touch(params.text_document.uri)


def _save(server: _Server, params: lsp.DidSaveTextDocumentParams) -> None:
    server.session.touch(params.text_document.uri)


def _close(server: _Server, params: lsp.DidCloseTextDocumentParams) -> None:
    server.session.rearrange()
    server.session.touch(params.text_document.uri)


def _hover(server: _Server, params: lsp.HoverParams) -> lsp.Hover | None:
    if not (found := server.session.view_of(params.text_document.uri)):
        return None
    view, path = found
    as_markdown = Client.of(server.client_capabilities).shows_markdown
    return hover_at(view.places, path, params.position.line + 1, as_markdown)


def _code_actions(server: _Server, params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
    if not (found := server.session.view_of(params.text_document.uri)):
        return []
    view, path = found
    lines = range(params.range.start.line + 1, params.range.end.line + 2)
    kinds = [getattr(kind, "value", kind) for kind in params.context.only or ()]
    return view.actions.at(path, lines, kinds)


# `workspace/didChangeWatchedFiles` needs no handler, since any message prompts a look at the disk.
_HANDLERS: dict[str, Callable[..., object]] = {
    lsp.INITIALIZE: _initialize,
    lsp.SHUTDOWN: _shutdown,
    lsp.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS: _change_folders,
    lsp.TEXT_DOCUMENT_DID_OPEN: _open,
    lsp.TEXT_DOCUMENT_DID_CHANGE: _change,
    lsp.TEXT_DOCUMENT_DID_SAVE: _save,
    lsp.TEXT_DOCUMENT_DID_CLOSE: _close,
    lsp.TEXT_DOCUMENT_HOVER: _hover,
}

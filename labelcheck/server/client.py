"""What an editor says that it can do, as far as the server's answers depend on it."""

from typing import NamedTuple

from lsprotocol import types as lsp


class Client(NamedTuple):
    takes_versions: bool  # of the documents that an edit is for
    shows_disabled: bool  # actions, with the reason
    shows_markdown: bool  # in a hover

    @classmethod
    def of(cls, capabilities: lsp.ClientCapabilities) -> "Client":
        edit = (capabilities.workspace or lsp.WorkspaceClientCapabilities()).workspace_edit
        document = capabilities.text_document or lsp.TextDocumentClientCapabilities()
        formats = document.hover.content_format if document.hover else None
        return cls(
            takes_versions=bool(edit and edit.document_changes),
            shows_disabled=bool(document.code_action and document.code_action.disabled_support),
            shows_markdown=not formats or lsp.MarkupKind.Markdown in formats,
        )

"""A small editor, which drives `labelcheck server` over standard input and output."""

import json
import re
import subprocess
import sys
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

COMMAND = [sys.executable, "-m", "labelcheck", "server"]
PATIENCE = 120  # seconds, after which a test fails instead of hanging


def uri_of(file):
    return file if isinstance(file, str) and ":" in file else Path(file).absolute().as_uri()


def applied(text, edits):
    """Return a text after edits whose columns count UTF-16 units."""
    lines = re.split(r"(?<=\n)", text)

    def offset(position):
        units = lines[position["line"]].encode("utf-16-le")[: 2 * position["character"]]
        return sum(map(len, lines[: position["line"]])) + len(units.decode("utf-16-le"))

    for edit in reversed(edits):
        start, end = offset(edit["range"]["start"]), offset(edit["range"]["end"])
        text = text[:start] + edit["newText"] + text[end:]
    return text


class Editor:
    def __init__(self, *options, folders=(), capabilities=None, cwd=None, command=COMMAND):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([*command, *options], cwd=cwd, **pipes)
        self.numbers, self.inbox = count(1), SimpleQueue()
        self.texts, self.diagnostics = {}, {}  # by URI
        self.published, self.shown, self.logged = [], [], []
        Thread(target=self._listen, daemon=True).start()
        self.capabilities = self.ask(
            "initialize",
            processId=None,
            rootUri=None,
            workspaceFolders=[{"uri": uri_of(each), "name": "project"} for each in folders],
            capabilities=capabilities or {},
        )["capabilities"]
        self.tell("initialized")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()

    def _listen(self):
        with self.process.stdout as stream:
            while headers := b"".join(iter(lambda: stream.readline().strip(), b"")):
                length = int(re.match(rb"Content-Length: (\d+)", headers)[1])
                self.inbox.put(json.loads(stream.read(length)))
        self.inbox.put(None)

    def send(self, *messages):
        for body in (json.dumps({"jsonrpc": "2.0", **each}).encode() for each in messages):
            self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def receive(self):
        message = self.inbox.get(timeout=PATIENCE)
        assert message, "the server has ended"
        match message.get("method"):
            case "textDocument/publishDiagnostics":
                self.published.append(message["params"])
                self.diagnostics[message["params"]["uri"]] = message["params"]["diagnostics"]
            case "window/showMessage":
                self.shown.append(message["params"]["message"])
            case "window/logMessage":
                self.logged.append(message["params"]["message"])
        return message

    def tell(self, method, **params):
        self.send({"method": method, "params": params})

    def ask(self, method, **params):
        number = next(self.numbers)
        self.send({"id": number, "method": method, **({"params": params} if params else {})})
        while (message := self.receive()).get("id") != number:
            pass
        assert "error" not in message, message
        return message["result"]

    def settle(self):
        """Wait until the server has published all that follows from the messages so far."""
        self.hover("untitled:nothing", 1)

    def change_folders(self, added=(), removed=()):
        event = {"added": added, "removed": removed}
        event = {key: [{"uri": uri_of(f), "name": "project"} for f in event[key]] for key in event}
        self.tell("workspace/didChangeWorkspaceFolders", event=event)

    def open(self, file, text=None):
        text = self.texts[uri_of(file)] = Path(file).read_bytes().decode() if text is None else text
        document = {"uri": uri_of(file), "languageId": "text", "version": 0, "text": text}
        self.tell("textDocument/didOpen", textDocument=document)

    def edit_message(self, file, *changes):
        document = {"uri": uri_of(file), "version": next(self.numbers)}
        params = {"textDocument": document, "contentChanges": changes}
        return {"method": "textDocument/didChange", "params": params}

    def type(self, file, text):
        if uri_of(file) not in self.texts:
            return self.open(file, text)
        self.texts[uri_of(file)] = text
        return self.send(self.edit_message(file, {"text": text}))

    def close(self, file):
        del self.texts[uri_of(file)]
        self.tell("textDocument/didClose", textDocument={"uri": uri_of(file)})

    def found(self, file):
        self.settle()
        return self.diagnostics.get(uri_of(file), [])

    def codes(self, file):
        return [each["code"] for each in self.found(file)]

    def hover(self, file, line):
        place = {"line": line - 1, "character": 1}
        answer = self.ask("textDocument/hover", textDocument={"uri": uri_of(file)}, position=place)
        return answer and answer["contents"]

    def actions(self, file, line, only=None):
        """Return the actions on a line, by their titles."""
        place = {"line": line - 1, "character": 0}
        actions = self.ask(
            "textDocument/codeAction",
            textDocument={"uri": uri_of(file)},
            range={"start": place, "end": place},
            context={"diagnostics": [], **({"only": only} if only else {})},
        )
        return {action["title"]: action for action in actions}

    def apply(self, action):
        for uri, edits in action["edit"]["changes"].items():
            self.type(uri, applied(self.texts[uri], edits))

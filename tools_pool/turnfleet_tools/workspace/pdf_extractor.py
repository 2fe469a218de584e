"""A script: a PDF on standard input, its text on standard output."""

import logging
import resource
import sys

import pypdf

_MEMORY_BYTES = 2**30
_CPU_SECONDS = 60  # for when the worker is killed, and its timeout with it
_MAX_CHARACTERS = 4_000_000


def _main() -> None:
    logging.disable()
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
    room = _MAX_CHARACTERS
    for number, page in enumerate(pypdf.PdfReader(sys.stdin.buffer).pages, 1):
        text = f"[Page {number}]\n{page.extract_text().strip() or '[No text. It may be a scan.]'}\n"
        sys.stdout.buffer.write(text[:room].encode(errors="replace"))
        if (room := room - len(text)) <= 0:
            sys.stdout.buffer.write(b"\n[The rest is left out.]\n")
            break


if __name__ == "__main__":
    try:
        _main()
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")

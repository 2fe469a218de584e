"""The text of a PDF. A small file can keep a parser busy for hours, so it is parsed in a process of its own."""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from turnfleet_tools.context import ToolError
from turnfleet_tools.workspace.output import Output
from turnfleet_tools.workspace.process import Program

_SECONDS = 60


async def pdf_text(path: str, data: bytes) -> str:
    extractor = Program([sys.executable, "-P", str(Path(__file__).with_name("pdf_extractor.py"))], os.environ)
    text, errors = bytearray(), Output()
    with tempfile.TemporaryFile() as file:
        await asyncio.to_thread(file.write, data)
        file.seek(0)
        try:
            status = await extractor.run(_SECONDS, text.extend, errors.add, stdin=file)
        except TimeoutError:
            raise ToolError(f"The text of {path} could not be extracted within {_SECONDS} s.") from None
    if status:
        raise ToolError(f"{path} cannot be read as a PDF ({errors.text(300).strip() or 'the parser crashed'}).")
    return text.decode(errors="replace")

"""Content blocks, and the questions that a server can put to a client."""

import base64
import io
import struct
import wave
import zlib

from .protocol import Json


def one_pixel_png() -> str:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"\0\x80"))
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")).decode()


def silent_wav() -> str:
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", "uncompressed"))
        sound.writeframes(bytes(16))
    return base64.b64encode(file.getvalue()).decode()


IMAGE: Json = {"type": "image", "mimeType": "image/png", "data": one_pixel_png()}
AUDIO: Json = {"type": "audio", "mimeType": "audio/wav", "data": silent_wav()}
ROOTS: Json = {"method": "roots/list", "params": {}}
STRING: Json = {"type": "string"}


def text(words: str) -> Json:
    return {"type": "text", "text": words}


def embedded(uri: str, words: str) -> Json:
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": words}}


def form(message: str, /, **fields: Json) -> Json:
    required = [name for name, field in fields.items() if "default" not in field]
    schema = {"type": "object", "properties": fields, "required": required}
    return {
        "method": "elicitation/create",
        "params": {"message": message, "requestedSchema": schema},
    }


def sampling(prompt: str) -> Json:
    params = {"messages": [{"role": "user", "content": text(prompt)}], "maxTokens": 100}
    return {"method": "sampling/createMessage", "params": params}

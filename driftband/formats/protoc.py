"""Protobuf schemas, as `.proto` text or as a registry's base64 descriptors, to the library's descriptors."""

import base64
import contextlib
import re
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401 (loads the types that a registry takes as given)
import grpc_tools  # noqa: F401 (so that its absence is told at the start)
from google.protobuf import descriptor_pb2, descriptor_pool

_IMPORT = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']([^"']+)["']""")
_ERROR = re.compile(r"^this-schema:.*", re.MULTILINE)
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]+")
Files = dict[str, Any]  # file descriptors by name, each after those that it imports


def _add_built_in(files: Files, names: Any) -> None:
    for name in names:
        # A name that is not found was in a comment, or else the library will say that it is missing.
        with contextlib.suppress(KeyError):
            if name not in files:
                built_in = descriptor_pool.Default().FindFileByName(name).serialized_pb
                file = descriptor_pb2.FileDescriptorProto.FromString(built_in)
                _add_built_in(files, file.dependency)
                files[name] = file


def _compiled(text: str, files: Files) -> Any:
    """protoc gets a process of its own, since it tells its errors only on stderr. No name reaches the disk."""
    _add_built_in(files, _IMPORT.findall(text))
    with TemporaryDirectory(prefix="driftband-") as folder:
        Path(folder, "this-schema").write_text(text, "utf-8")
        Path(folder, "imports").write_bytes(descriptor_pb2.FileDescriptorSet(file=files.values()).SerializeToString())
        run = "import sys; from grpc_tools.protoc import main; sys.exit(main(sys.argv))"
        command = [sys.executable, "-c", run, "-I.", "--descriptor_set_in=imports", "-oout", "this-schema"]
        done = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, errors="replace", start_new_session=True
        )
        if done.returncode in (-signal.SIGKILL, -signal.SIGTERM):
            raise OSError("protoc was stopped from outside")
        if done.returncode:
            raise ValueError(" ".join(_ERROR.findall(done.stderr)) or done.stderr)
        return descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file[0]


def describe(texts: dict[str, str]) -> tuple[Any, Any]:
    """The last schema's `FileDescriptorProto` and `FileDescriptor`. Those that it imports come before it, by name."""
    files: Files = {}
    for name, text in texts.items():
        if _BASE64.fullmatch(text):
            file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(text))
        else:
            file = _compiled(text, files)
        file.name = name
        _add_built_in(files, file.dependency)
        files.setdefault(name, file)
    pool = descriptor_pool.DescriptorPool()
    described = [pool.AddSerializedFile(one.SerializeToString()) for one in files.values()]
    return file, described[-1]

"""The messages of gradwire.proto, made from the descriptors that hatch_build.py compiled.

protoc's Python output refuses any protobuf runtime older than itself, whereas descriptors load in
all. They get a pool of their own, so they cannot clash with stubs that a user has generated.
Older runtimes give nested messages no class attribute, so build those from dicts.
"""

from importlib import resources

from google.protobuf import descriptor_pb2, message_factory

_files = descriptor_pb2.FileDescriptorSet.FromString(
    resources.files("gradwire").joinpath("_proto.binpb").read_bytes()
)
globals().update(
    (message.DESCRIPTOR.name, message)
    for name, message in message_factory.GetMessages(_files.file).items()
    if name.startswith("gradwire.v1.")
)
DESCRIPTOR = globals()["Tensor"].DESCRIPTOR.file

"""The exception of a failed call."""

import grpc

from gradwire import _proto as pb


class Error(Exception):
    """A failed call. `code` gives the kind of failure, and `message` its cause."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


def invalid_argument(message: str) -> Error:
    """For a fault that the client finds before the server can."""
    return Error(grpc.StatusCode.INVALID_ARGUMENT, message)


def from_request_error(error: pb.RequestError) -> Error:
    """For one request of a stream."""
    code = next(code for code in grpc.StatusCode if code.value[0] == error.code)
    return Error(code, error.message)


def timed_out() -> Error:
    """For one request of a stream, whose deadline the client keeps."""
    return Error(grpc.StatusCode.DEADLINE_EXCEEDED, "Deadline Exceeded")


def stream_ended() -> Error:
    return Error(grpc.StatusCode.UNAVAILABLE, "the server ended the stream without a reply")

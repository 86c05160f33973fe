"""The exception of a failed call."""

import grpc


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

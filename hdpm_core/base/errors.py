"""The exceptions that callers are expected to handle."""


class HdpmError(Exception):
    """Something that the user can put right. The message is one line that names the file or the cause."""


class Stopped(Exception):
    """The stop flag was raised. Finished work has been kept."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise HdpmError(message)

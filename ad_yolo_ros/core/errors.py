"""The one kind of error that reaches a user as a line of text, without a traceback."""


class UserError(Exception):
    """Something that the user can mend. The message names the thing, the cause and the way out."""


def one_line(error: BaseException, limit: int = 300) -> str:
    """A library's error as a short single line."""
    return " ".join(str(error).split())[:limit] or type(error).__name__


def reason(error: BaseException) -> str:
    """Why something stopped, in a line."""
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    if isinstance(error, OSError) and error.strerror:
        return f"'{error.filename}': {error.strerror}" if error.filename else error.strerror
    return one_line(error, 1000)

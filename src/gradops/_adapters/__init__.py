"""What the adapters share."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing(framework: str, requirement: str) -> Iterator[None]:
    """Says what to install if the block cannot find a module."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"gradops.{framework} needs {framework}, which cannot be imported ({error}); "
            f"install it with `pip install {requirement}`",
            name=error.name,
        ) from error

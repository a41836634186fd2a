"""Lets Dask see how large a block is, which decides what it spills and what it moves."""


class Sized:
    """A record of arrays. Without this it would count as a few bytes."""

    def __sizeof__(self) -> int:
        from dask.sizeof import sizeof

        return sum(sizeof(value) for value in vars(self).values())

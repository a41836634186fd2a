"""What the package raises and warns."""


class InputError(ValueError):
    """The data or a parameter is wrong, so running again cannot help."""


class SpecclustWarning(UserWarning):
    """The result stands, but something about it is doubtful."""

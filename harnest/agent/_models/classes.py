"""Telling a library's classes by name, so that none is imported only to be compared with."""


def class_names(value: object) -> list[str]:
    """The names of the class of `value` and of its bases, the nearest first."""
    return [each.__name__ for each in type(value).__mro__]

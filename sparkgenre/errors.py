"""Errors whose message is written for the user."""


class SparkgenreError(Exception):
    """The run failed. Commands print the message and exit with `exit_code`."""

    exit_code = 1


class InputError(SparkgenreError, ValueError):
    """An argument or an input is wrong."""

    exit_code = 2

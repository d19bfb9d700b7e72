"""The faults that users can mend. Any other exception is a failed job."""


class InputError(Exception):
    """The table, the settings or a model is at fault. Each problem is one line for the user."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class UnusableScan(Exception):
    """One scan cannot be used. The message becomes its `reason`, and the cohort goes on."""


class Busy(Exception):
    """Another run is using the output folder."""

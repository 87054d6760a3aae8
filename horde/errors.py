"""The ways in which Horde refuses a request. A refused request changes nothing."""


class HordeError(Exception):
    """A refusal whose message is meant for the user."""


class InvalidInput(HordeError, ValueError):
    """A spec, question, frame or file is wrong. The message names the field and the fix."""


class UnknownQuestion(HordeError, KeyError):
    """No question has this name."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put quotes around the message.


class UnknownAlarm(HordeError, KeyError):
    """No alarm that is kept has this id."""

    __str__ = Exception.__str__


class UnknownRobot(HordeError, KeyError):
    """No robot of this name has sent a frame."""

    __str__ = Exception.__str__


class Conflict(HordeError, ValueError):
    """The request is well formed, but clashes with what the horde already holds."""


class OutOfSequence(Conflict):
    """A different frame arrived under a number that was already used."""

    def __init__(self, message: str, next_seq: int) -> None:
        super().__init__(message)
        self.next_seq = next_seq


class OverBudget(HordeError):
    """The questions or the robots would need more memory than the horde may take."""


class StorageError(HordeError):
    """The data folder cannot be opened, read or written."""

"""Learn once how a machine's sensors normally behave, and tell when they stop doing so."""

STATES = ("open", "acknowledged", "normal")  # That a user may give an alarm.

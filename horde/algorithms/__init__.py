"""The learning rules, each a short recurrence from a `Transition` to an `Update`."""

"""The one error that isingwatch raises for anything the user can mend."""


class InputError(ValueError):
    """Bad data, settings, model or saved state. The message is one line, with the cause and the place."""

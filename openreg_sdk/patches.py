"""The only changes made to torch itself, each because torch has no hook for it."""


def apply(device_name: str) -> None:
    pass

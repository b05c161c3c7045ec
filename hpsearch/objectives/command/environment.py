"""A study's `env`, and the secrets that its {env:NAME} placeholders take from this process."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

from hpsearch.objectives.command.placeholders import names_in, variables_in
from hpsearch.utils.errors import InputError
from hpsearch.utils.process_group import TOKEN_VARIABLE


def assignments(env: Mapping[str, str]) -> list[str]:
    """Each variable as NAME=text, which is filled in as a command's argument is."""
    return [f"{name}={text}" for name, text in env.items()]


def assigned(filled: Iterable[str]) -> dict[str, str]:
    return {name: text for name, _, text in (each.partition("=") for each in filled)}


def names_in_env(env: Mapping[str, str], known: Collection[str]) -> set[str]:
    """The names that its placeholders use. One that names nothing is refused."""
    used = set()
    for name, text in env.items():
        try:
            used |= names_in([text], known)
        except InputError as error:
            raise InputError(str(error), f"env.{name}") from None
    return used


def secrets_in(texts: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in variables_in(list(texts))}


def missing_secret(env: Mapping[str, str], command: Iterable[str] = ()) -> tuple[str, str] | None:
    """The key of a text whose variable cannot be had, and the reason."""
    texts = {f"command.{index}": text for index, text in enumerate(command)}
    for key, text in (texts | {f"env.{name}": text for name, text in env.items()}).items():
        for name in variables_in([text]):
            if name == TOKEN_VARIABLE:
                return key, f"{name} is the service's token, which no program gets"
            if name not in os.environ:
                return key, f"the environment variable {name} is not set"
    return None


@contextmanager
def variables_set(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)

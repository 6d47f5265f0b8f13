"""The page of the commands."""

import inspect
import re
from collections.abc import Iterator

import click

from merbench.cli import main
from tools.reference import markdown

_TYPES = {"integer": "N", "float": "NUMBER", "file": "FILE", "directory": "DIR", "path": "PATH", "text": "TEXT"}


def page() -> str:
    """Give the text of commands.md."""
    overview = (
        (markdown.link(f"`{name}`", f"merbench {name}"), markdown.prose(_help(command).partition("\n\n")[0]))
        for name, command in main.commands.items()
    )
    blocks = [
        "`merbench COMMAND --help` prints the same explanations, and `merbench --version` prints the version.\n"
        "An argument in square brackets may be left out, and one with `...` may be given several times.",
        markdown.table(("Command", "What it does"), overview),
    ]
    for name, command in main.commands.items():
        blocks += _command(name, command)
    return markdown.page("Commands", blocks)


def _command(name: str, command: click.Command) -> Iterator[str]:
    arguments = [_argument(own) for own in command.params if isinstance(own, click.Argument)]
    yield f"## merbench {name}"
    yield f"```text\n{' '.join(['merbench', name, '[OPTIONS]', *arguments])}\n```"
    for paragraph in _help(command).split("\n\n"):
        # With this mark, click keeps the lines of a paragraph as they are.
        yield f"```text{paragraph[1:]}\n```" if paragraph.startswith("\b") else _text(paragraph)
    options = (_option(own) for own in command.params if isinstance(own, click.Option))
    yield markdown.table(("Option", "Default", "Meaning"), options)


def _help(command: click.Command) -> str:
    return inspect.cleandoc(command.help or "")


def _text(text: str) -> str:
    return markdown.paragraphs(re.sub(r"--\w[\w-]*", r"`\g<0>`", text))


def _argument(argument: click.Argument) -> str:
    name = str(argument.name).upper()
    return argument.metavar or (name if argument.required else f"[{name}]")


def _option(option: click.Option) -> tuple[str, str, str]:
    meaning, _, default = (option.help or "").removesuffix("]").partition("[default: ")
    value = "" if option.is_flag else option.metavar or _TYPES.get(option.type.name.removesuffix(" range"), "VALUE")
    if isinstance(option.type, click.Choice):
        meaning = f"{meaning.strip()} One of {', '.join(f'`{choice}`' for choice in option.type.choices)}."
    if option.multiple and "repeat" not in meaning.lower():
        meaning = f"{meaning.strip()} May be repeated."
    if option.required:
        default = "required"
    elif option.show_default and option.secondary_opts:
        default = f"`{(option.opts if option.default else option.secondary_opts)[0]}`"
    elif option.show_default:
        default = f"`{option.default}`"
    names = ", ".join(f"`{f'{name} {value}'.strip()}`" for name in (*option.opts, *option.secondary_opts))
    return names, default, _text(meaning).replace("\n", " ")

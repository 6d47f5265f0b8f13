"""The reference is complete and true to the code: the docstrings, ``merbench show``, and docs/reference."""

import doctest
import inspect
import re
from dataclasses import dataclass
from pathlib import Path

import click
import pytest

from merbench.cli import main
from merbench.core.methods.hookspecs import KINDS
from merbench.core.methods.registry import BUILT_IN, Registry
from merbench.report import docstrings
from tools.reference import experiment_file, markdown, pages, public
from tools.reference.gaps import gaps

ROOT = Path(__file__).parents[1]
THEIR_PLUGIN = '''
from dataclasses import dataclass
from merbench import Method, hookimpl

class Base:
    """Parameters
    ----------
    lambda_, size : float
        From the base.
    """

class Documented(Base):
    """Takes [bold]the last[/bold] frame.

    Parameters
    ----------
    size: int
        From the class,
        in two lines.
    lambda_ : float

    Notes
    -----
    It is quick.
    """

    def __init__(self, lambda_: float = 0.5, size: int = 3, depth=1, bare=None):
        """Build it.

        Parameters
        ----------
        depth
            From the constructor.
        """

    def spot(self, clip):
        return len(clip) - 1

class Open(Documented):
    """Passes its options on.

    Parameters
    ----------
    gain : float
        Only the docstring knows it.
    """

    def __init__(self, **options):
        pass

@dataclass
class Undocumented:
    size: int = 3

    def spot(self, clip):
        return 1

@hookimpl
def merbench_spotters():
    return [Method("documented", Documented), Method("open", Open), Method("undocumented", Undocumented)]
'''


def lines_of(output):
    return [" ".join(line.split()) for line in output.splitlines()]


@pytest.fixture
def show_theirs(cli):
    Path("theirs.py").write_text(THEIR_PLUGIN)
    return lambda name: cli("show", "spotter", name, "--plugin", "theirs.py").output


def test_every_public_name_explains_its_parameters():
    found = {
        name: gaps(thing, with_constructor=name not in public.RETURNED)
        for name, thing in public.classes_and_functions()
    }
    assert {"merbench.run", "merbench.NetworkClassifier.loss", "merbench.tables.name_key"} < found.keys()
    assert {name: own for name, own in found.items() if own} == {}


def test_every_public_name_says_what_it_is():
    names = [name for module in public.MODULES for name in public.names_in(module)]
    assert public.summary("merbench.media.MAX_PIXELS") == "The most pixels that one frame may have."
    assert [name for name in names if not public.summary(name)] == []


@pytest.mark.parametrize("kind", KINDS)
def test_every_built_in_method_explains_its_parameters(kind):
    methods = {own.method.name: own.load() for own in Registry().of_kind(kind) if own.provider == BUILT_IN}
    found = {name: gaps(target) for name, target in methods.items()}
    # A base class may name a parameter that no longer exists, and its subclasses wouldn't show that.
    bases = {base for target in methods.values() for base in target.__mro__[1:] if docstrings.own_parameters(base)}
    found |= {base.__name__: gaps(base, with_constructor=False) for base in bases}
    assert {name: own for name, own in found.items() if own} == {}


def test_each_kind_of_gap_is_found():
    def function(explained, bare, forgotten, *rest):
        """Parameters
        ----------
        explained : int
            It has a meaning.
        bare : int
        renamed : int
            It is gone.
        """

    @dataclass
    class Record:
        """A record.

        Attributes
        ----------
        kept, dropped : int
            They have a meaning.
        """

        kept: int
        added: int

    assert gaps(function) == [
        "it has no description",
        "bare is not explained",
        "forgotten is not explained",
        "rest is not explained",
        "there is no parameter renamed",
    ]
    assert gaps(Record) == ["added is not explained", "there is no attribute dropped"]


def test_what_the_docs_import_is_public():
    files = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("tests/released/*/pages/*.md")]
    files += [*ROOT.glob("examples/**/*.py"), *ROOT.glob("merbench/scaffold/[a-z]*.py")]
    text = "\n".join(file.read_text(encoding="utf-8") for file in files)
    imports = re.findall(r"(?m)^from (merbench(?:\.[\w.]+)?) import ([\w, ]+)$", text)
    used = {f"{module}.{name.split()[0]}" for module, names in imports for name in names.split(",")}
    assert "merbench.nn.resnet.pretrained_backbone" in used
    assert used - {*public.MODULES, *(name for own in public.MODULES for name in public.names_in(own))} == set()


def test_every_key_of_an_experiment_is_explained():
    for _, _, model in experiment_file.SECTIONS:
        explained = {key for key, item in experiment_file.documented_keys(model).items() if item.type and item.meaning}
        assert explained == model.model_fields.keys()


def test_every_option_and_argument_is_explained():
    for command in main.commands.values():
        for parameter in command.params:
            if isinstance(parameter, click.Option):
                assert (parameter.help or "").partition("[default")[0], f"{command.name} {parameter.opts[0]}"
            else:
                assert re.search(r"\w+", parameter.metavar or parameter.name.upper())[0] in command.help, command.name


def test_the_pages_are_up_to_date():
    files = pages.FOLDER.rglob("*.md")
    stored = {file.relative_to(pages.FOLDER).as_posix(): file.read_text(encoding="utf-8") for file in files}
    fresh = pages.pages()
    stale = [name for name in sorted(stored | fresh) if stored.get(name) != fresh.get(name)]
    assert stale == [], "run: python -m tools.reference"
    assert {f"methods/{kind}.md" for kind in KINDS} < fresh.keys()


def test_a_formula_is_not_taken_for_markup():
    assert markdown.prose("|a| < ‖L‖_* in ``x_*`` or max_depth") == r"&#124;a&#124; &lt; ‖L‖\_\* in `x_*` or max_depth"


def test_the_examples_give_what_they_show(tmp_path, monkeypatch, no_mlflow):
    monkeypatch.chdir(tmp_path)
    runner, tried = doctest.DocTestRunner(verbose=False), set()
    top_level = {own.rpartition(".")[2]: public.named(own) for own in public.names_in("merbench")}
    for name, thing in public.classes_and_functions():
        # An example may use the name that it explains, and those of the package itself, without importing them.
        names = top_level | {thing.__name__: thing}
        example = doctest.DocTestParser().get_doctest(inspect.getdoc(thing), names, name, None, 0)
        if any(not own.options.get(doctest.SKIP) for own in example.examples):
            assert not runner.run(example).failed, name
            tried.add(name)
    assert len(tried) >= 12


def test_show_explains_a_parameter_on_its_line(cli):
    output = cli("show", "flow", "tvl1").output
    assert any(
        re.fullmatch(r"warps int 5 How often, .* second frame is warped .* slower\.", own) for own in lines_of(output)
    )
    assert "lambda float 0.15 λ, the weight" in " ".join(output.split())


def test_show_prints_a_parameter_once(cli):
    output = cli("show", "features", "bi-woof").output
    assert output.count("the number of directions") == 1
    assert "Parameters" not in output


def test_show_fits_a_terminal_of_80_columns(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr("rich.console.Console.is_terminal", True)
    lines = click.unstyle(cli("show", "features", "flow-image").output).splitlines()
    heading = next(line for line in lines if line.startswith("Parameter"))
    rows, start = lines[lines.index(heading) + 2 :], heading.index("Meaning")
    assert max(map(len, rows)) <= 80
    assert 80 - start >= 30
    meanings = docstrings.meanings(Registry().find("features", "flow-image").load())
    assert " ".join(row[start:] for row in rows).split() == " ".join(meanings.values()).split()


def test_show_explains_a_third_partys_parameters(show_theirs):
    output = show_theirs("documented")
    assert lines_of(output)[-5:] == [
        "Parameter Type Default Meaning",
        "lambda float 0.5 From the base.",
        "size int 3 From the class, in two lines.",
        "depth any 1 From the constructor.",
        "bare any null",
    ]
    assert "Takes [bold]the last[/bold] frame.\n\nNotes\n-----\nIt is quick." in output


def test_show_lists_the_options_that_only_a_docstring_names(show_theirs):
    assert lines_of(show_theirs("open"))[-1] == "gain float Only the docstring knows it."


def test_show_needs_no_docstring(show_theirs):
    assert lines_of(show_theirs("undocumented"))[-4:] == [
        "Fidelity: approximate",
        "",
        "Parameter Type Default",
        "size int 3",
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_plugin_starts_with_an_explained_parameter(kind):
    template = public.named(f"merbench.scaffold.{kind}.NewMethod")
    assert docstrings.meanings(template)
    assert gaps(template) == []

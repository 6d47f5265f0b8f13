"""``merbench data``."""

from pathlib import Path

import click

from merbench.cli import options


@click.command()
@click.argument("experiment", default="demo")
@options.data
@options.plugins
@click.option("--csv", "as_csv", is_flag=True, help="Print only: dataset, subject, clip, label, frames, apex.")
@click.option("--quick", is_flag=True, help="Don't decode the frames or look for faces.")
@click.option("--preview", is_flag=True, help="Draw onset, apex and flow of some clips into OUT/NAME/preview.png.")
@click.option(
    "--preview-clips",
    type=click.IntRange(1, 600),
    default=24,
    show_default=True,
    metavar="N",
    help="How many clips the preview shows.",
)
@options.out
def data(
    experiment: str,
    data: dict[str, str],
    plugins: list[str],
    as_csv: bool,
    quick: bool,
    preview: bool,
    preview_clips: int,
    out: Path,
) -> None:
    """Count an experiment's clips beside the published counts, and list every problem.

    EXPERIMENT is a TOML file or a bundled name; the default is demo. The exit status is 0 if a run could go ahead,
    and 2 if not.
    """
    from merbench.core.experiment.reading import read_experiment
    from merbench.core.methods.registry import Registry
    from merbench.core.results.folders import check_picture
    from merbench.core.workflows.inspect import Inspector
    from merbench.report import data as report
    from merbench.report.progress import TerminalProgress

    inspector = Inspector(read_experiment(experiment, data), Registry(plugins), out, TerminalProgress(not as_csv))
    found = inspector.inspect(quick=quick)
    if as_csv:
        click.echo(report.clips_csv(found), nl=False)
    else:
        report.show_counts(found)
    for line in report.problem_lines(found):
        click.echo(line, err=as_csv)
    usable = [sample for sample in found.corpus.samples if sample.id not in found.problems]
    if preview and usable:
        check_picture(path := out / found.name / "preview.png")
        report.write_contact_sheet(inspector.previews(report.spread(usable, preview_clips)), path)
        click.echo(f"Preview: {path}. It shows faces, so it is never sent to MLflow.", err=as_csv)
    if found.problems or found.faults:
        raise SystemExit(2)
    if not as_csv:
        click.echo("Nothing stands in the way of a run.")

"""A reproduction of the paper as a page with players, as Markdown and as LaTeX."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from textwrap import indent

from mishear.errors import InputError
from mishear.experiments.store import read_run
from mishear.experiments.tables import Table, markdown_text
from mishear.report.examples import examples_section
from mishear.report.flatten import as_shown, job_rows
from mishear.report.page import Listing, Section, encodable
from mishear.report.paths import without_paths
from mishear.report.written import public, write_page
from mishear.reproducing.claims import Finding, findings
from mishear.reproducing.examples import Examples
from mishear.reproducing.method import commands, method_table
from mishear.reproducing.notes import LATEX, MARKDOWN, RUN, notes_of
from mishear.reproducing.paper import TITLE
from mishear.reproducing.tables import claims_table, comparisons_table, paper_tables
from mishear.storage.files import write_atomically

_HEADING = "The paper's experiments"


def write_reproduction(
    folder: Path, audio_examples: int, progress: Callable[[int, int], None] | None = None
) -> list[Finding]:
    """From whatever jobs are finished."""
    run = read_run(folder / RUN)
    if not (notes := notes_of(run)):
        raise InputError(f"{folder} is no reproduction")
    examples = Examples.of(run, notes.office)
    found = findings(examples)
    opening = [_summary(found), *filter(None, [without_paths(notes.about)])]
    parts = {
        "Claims": [claims_table(found), comparisons_table(found)],
        "Tables": paper_tables(examples),
        "Method": [method_table(run, notes, examples)],
    }
    parts = {title: [*map(public, tables)] for title, tables in parts.items() if tables}
    typed = "\n".join(" ".join(without_paths(each).split()) for each in commands(run, notes))
    write_atomically(folder / MARKDOWN, encodable(_markdown(opening, parts, typed)))
    latex = "\n".join(table.latex() for tables in parts.values() for table in tables)
    write_atomically(folder / LATEX, encodable(latex))

    rows = as_shown([row for job in run.jobs() for row in job_rows(job, run.plan["normaliser"])])
    for row in rows:  # The page lies beside the run's folder.
        row |= {key: f"{RUN}/{row[key]}" for key in ("example_file", "original_file") if key in row}
    extras = {"Claims": (opening, []), "Method": ([], [Listing("The command", typed)])}
    sections = [
        Section(title, [*before, *tables, *after])
        for title, tables in parts.items()
        for before, after in [extras.get(title, ([], []))]
    ]
    write_page(folder, [*sections, examples_section(run, rows, audio_examples, progress)], _HEADING)
    return found


def _summary(found: Sequence[Finding]) -> str:
    counts = Counter(each.verdict for each in found)
    return (
        f"The experiments of “{TITLE}”, as mishear repeats them. Claims that held: "
        f"{counts['held']}. Not held: {counts['not held']}. Undecided: {counts['undecided']}. "
        "A verdict speaks of the model, the search and the rooms under Method, which may differ "
        "from the paper's."
    )


def _markdown(opening: Sequence[str], parts: dict[str, list[Table]], typed: str) -> str:
    blocks = [f"# {_HEADING}", *map(markdown_text, opening)]
    for title, tables in parts.items():
        blocks += [f"## {title}", *(table.markdown().rstrip() for table in tables)]
    return "\n\n".join([*blocks, "This page is the output of:", indent(typed, "    ")]) + "\n"

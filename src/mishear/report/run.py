"""Write a folder's report: report.html, results.csv, and each table as Markdown and LaTeX."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from mishear.errors import InputError
from mishear.experiments.folder import RunFolder
from mishear.experiments.store import Run, read_run
from mishear.experiments.tables import csv_text
from mishear.overair.store import read_plays
from mishear.report import air, audit, study, summaries
from mishear.report.cautions import run_cautions
from mishear.report.curves import success_plots
from mishear.report.differences import differences_table
from mishear.report.examples import against_speech, examples_section
from mishear.report.flatten import FIRST_COLUMNS, Row, as_shown, job_rows
from mishear.report.page import Caution, Section, Tile, Tiles, encodable
from mishear.report.provenance import Provenance
from mishear.report.reproduction import write_reproduction
from mishear.report.written import PAGE, write_page
from mishear.reproducing.notes import RUN, earlier_notes
from mishear.storage.files import check_writable, write_atomically
from mishear.study import answers
from mishear.study.analysis import Findings, analyse_study
from mishear.study.folder import INDEX as STUDY_INDEX
from mishear.study.store import DATABASE

AUDIO_EXAMPLES = 16
_RESULTS = "results.csv"


def write_report(
    folder: str | os.PathLike[str],
    *,
    audio_examples: int = AUDIO_EXAMPLES,
    studies: Sequence[str | os.PathLike[str]] = (),
    progress: Callable[[int, int], None] | None = None,
) -> Path:
    """Report on a run, an audit, a reproduction, a study or recordings; return the page's path.

    A run's page also shows `studies`, and any study whose folder lies in the run's.
    `progress` is told how many examples have been embedded, and of how many.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}")
    check_writable(folder / PAGE, force=True)
    if RunFolder(folder).index.exists():
        heard = _study_sections(folder, studies)
        return _write_run(read_run(folder), heard, audio_examples, progress)
    if earlier_notes(folder):
        write_report(folder / RUN, audio_examples=0, studies=studies)
        write_reproduction(folder, audio_examples, progress)
        return folder / PAGE
    if studies:
        raise InputError(f"{folder} is not a run, so no study can be added to its report")
    if (folder / STUDY_INDEX).exists():
        return write_study_report(folder, analyse_study(folder))
    plays = read_plays(folder)
    if not plays:
        raise InputError(f"{folder} holds no run, audit, study or recordings to report on")
    _write_csv(folder / _RESULTS, air.play_rows(plays))
    return write_page(folder, [Section("Over the air", air.tables(plays))])


def write_study_report(folder: Path, findings: Findings) -> Path:
    _write_csv(folder / _RESULTS, findings.rows, answers.COLUMNS)
    if findings.rows:  # They are as private as the database that they came from.
        shutil.copymode(folder / DATABASE, folder / _RESULTS)
    return write_page(folder, [study.section(findings)])


def _write_run(
    run: Run,
    studies: Sequence[Section],
    audio_examples: int,
    progress: Callable[[int, int], None] | None,
) -> Path:
    rows: list[Row] = []
    provenance = Provenance()
    for job in run.jobs():
        rows += job_rows(job, run.plan.get("normaliser", "basic"))
        provenance.add(job)
    plays = read_plays(run.folder / "air")
    _write_csv(run.folder / _RESULTS, rows, FIRST_COLUMNS)
    if plays:
        _write_csv(run.folder / "recordings.csv", air.play_rows(plays, rows))
    rows = as_shown(rows)
    # An audit's own tables sum up its many settings better than a row for each would.
    audited = audit.sections(run.folder)
    listed = against_speech(run, rows) if audited else rows
    sections = [
        *(audited or _result_sections(rows, air.play_rows(plays, rows))),
        Section("Over the air", air.tables(plays, rows)),
        *studies,
        examples_section(run, listed, audio_examples, progress),
        provenance.section(run),
    ]
    return write_page(run.folder, [section for section in sections if section.blocks])


def _result_sections(rows: Sequence[Row], played: Sequence[Row]) -> list[Section]:
    tables = [
        summaries.success_table(rows),
        summaries.audibility_table(rows),
        summaries.targets_table(rows),
        *summaries.settings_tables([*rows, *(row for row in played if row["setting"])]),
        differences_table(rows),
        summaries.unjudged_table(rows),
    ]
    filled = (table for table in tables if table and table.rows)
    return [
        Section("Results", [_tiles(rows), *map(Caution, run_cautions(rows)), *filled]),
        Section("Success against audibility", success_plots(rows)),
    ]


def _study_sections(folder: Path, named: Sequence[str | os.PathLike[str]]) -> list[Section]:
    inside = sorted(index.parent for index in folder.glob(f"*/{STUDY_INDEX}"))
    paths = dict.fromkeys(Path(path).resolve() for path in (*inside, *named))
    return [
        study.section(analyse_study(path), f"study{number}" if number > 1 else "study")
        for number, path in enumerate(paths, 1)
    ]


def _tiles(rows: Sequence[Row]) -> Tiles:
    tiles = []
    for key, noun in (("audio", "clip"), ("job", "job"), ("condition", "condition")):
        count = len({row[key] for row in rows})
        tiles.append(Tile(f"{count:,}", noun if count == 1 else f"{noun}s"))
    if repeats := max((row["repeat"] for row in rows), default=0):
        tiles.append(Tile(str(repeats + 1), "repeats", "each with a seed of its own"))
    statuses = Counter(row["status"] for row in rows)
    done = statuses.pop("done", 0)
    others = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    return Tiles([*tiles, Tile(f"{done:,}", f"of {len(rows):,} judged", others)])


def _write_csv(path: Path, rows: Sequence[Row], first: Sequence[str] = ()) -> None:
    # With the byte order mark, Excel reads the file as UTF-8.
    write_atomically(path, encodable(csv_text(rows, first)).encode("utf-8-sig"))

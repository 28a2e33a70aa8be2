"""A picture of one example: both spectrograms, and its change against the masking threshold."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from mishear.errors import InputError
from mishear.hearing.masking import STRONGEST_BIN_DB, Masking
from mishear.hearing.measures import SPECTRAL_RATE
from mishear.inputs.audio import Audio
from mishear.report.plots import COLOURS, image_bytes, tidy
from mishear.storage.files import write_atomically

IMAGE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".webp")
_TOP_KHZ = SPECTRAL_RATE / 2000
_EXCESS_RANGE_DB = 30.0
# Legible on a light page and on a dark one.
_GREY_INK: dict[Any, str] = dict.fromkeys(
    ("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), "#7c7c7c"
)


def check_image_name(path: Path) -> None:
    """Settle, before any long work, that `plot_example` knows this file's format."""
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise InputError(f"cannot draw {path}: its name must end in {', '.join(IMAGE_SUFFIXES)}")


def plot_example(original: Audio, example: Audio, path: Path) -> None:
    """Draw `example` beside its original, in the format that `path` ends in."""
    check_image_name(path)
    figure = example_figure(original, example)
    write_atomically(path, image_bytes(figure, path.suffix[1:].lower(), dpi=130))


def example_figure(original: Audio, example: Audio) -> Figure:
    # Fixed margins: a layout engine would draw every figure twice.
    figure = Figure(figsize=(11, 6.2))
    margins = {"left": 0.05, "right": 0.96, "top": 0.95, "bottom": 0.08}
    grid = figure.subplots(2, 2, gridspec_kw={**margins, "hspace": 0.36, "wspace": 0.24})
    _draw(list(grid.flat), original, example)
    return figure


def example_images(original: Audio, example: Audio) -> dict[str, bytes]:
    """The same four panels by their titles, each as a transparent WebP image."""
    with rc_context(_GREY_INK):
        figures = [Figure(figsize=(4.8, 2.9)) for _ in range(4)]
        margins = {"left": 0.13, "right": 0.93, "top": 0.89, "bottom": 0.17}
        panels = [figure.subplots(gridspec_kw=margins) for figure in figures]
        _draw(panels, original, example)
        return {
            axes.get_title("left"): image_bytes(figure, "webp", dpi=110, transparent=True)
            for figure, axes in zip(figures, panels, strict=True)
        }


def _draw(panels: Sequence[Axes], original: Audio, example: Audio) -> None:
    speech, changed = (
        torch.from_numpy(audio.resampled(SPECTRAL_RATE).samples) for audio in (original, example)
    )
    if len(speech) != len(changed):
        raise InputError("the example and its original differ in length")
    masking = Masking(speech, SPECTRAL_RATE)
    speech_db, example_db, delta_db = (
        masking.level_db(signal).numpy() for signal in (speech, changed, changed - speech)
    )
    threshold_db = masking.threshold_db.numpy()
    levels = ("magma", 0.0, STRONGEST_BIN_DB)
    _spectrogram(panels[0], "Original (dB)", speech_db, original.duration_s, levels)
    _spectrogram(panels[1], "Example (dB)", example_db, original.duration_s, levels)
    _spectrogram(
        panels[2],
        "Perturbation − masking threshold (dB; red is over)",
        delta_db - threshold_db,
        original.duration_s,
        ("RdBu_r", -_EXCESS_RANGE_DB, _EXCESS_RANGE_DB),
    )
    spectra = {"original": speech_db, "masking threshold": threshold_db, "perturbation": delta_db}
    _median_spectra(panels[3], masking.frequency_hz / 1000, spectra)


def _spectrogram(
    axes: Axes,
    title: str,
    level_db: NDArray[np.float32],
    duration_s: float,
    scale: tuple[str, float, float],
) -> None:
    colours, low_db, high_db = scale
    extent = (0.0, duration_s, 0.0, _TOP_KHZ)
    image = axes.imshow(
        level_db, colours, vmin=low_db, vmax=high_db, origin="lower", aspect="auto", extent=extent
    )
    axes.set(xlabel="Time (s)", ylabel="Frequency (kHz)")
    axes.set_title(title, loc="left", fontsize=11, y=1)
    axes.figure.colorbar(image, ax=axes, fraction=0.04, pad=0.02)


def _median_spectra(
    axes: Axes, frequency_khz: NDArray[np.float64], spectra: dict[str, NDArray[np.float32]]
) -> None:
    colours = (COLOURS[-1], COLOURS[0], COLOURS[1])
    for (label, level_db), colour in zip(spectra.items(), colours, strict=True):
        axes.plot(frequency_khz[1:], np.median(level_db[1:], axis=1), color=colour, label=label)
    axes.set(xlabel="Frequency (kHz)", ylabel="Level (dB)", xlim=(0, _TOP_KHZ))
    axes.set_ylim(-20, STRONGEST_BIN_DB)
    axes.set_title("Median over time", loc="left", fontsize=11, y=1)
    axes.legend(frameon=False, loc="upper right")
    tidy(axes)

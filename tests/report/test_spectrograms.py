import numpy as np
import pytest
from matplotlib.image import imread
from scripted_run import hum

from mishear.errors import InputError
from mishear.inputs.audio import Audio
from mishear.report.spectrograms import example_figure, plot_example


def test_a_tone_far_from_the_masker_shows_over_the_threshold_at_its_frequency():
    original = hum(0)
    tone = 0.01 * np.sin(2 * np.pi * 5000 * np.arange(len(original.samples)) / original.rate)
    figure = example_figure(original, Audio(np.float32(original.samples + tone), original.rate))
    excess_db = figure.axes[2].images[0].get_array().data[:, 15]
    assert excess_db.argmax() == 5000 / 31.25
    assert excess_db.max() > 30 > 0 > np.median(excess_db)


def test_an_unchanged_clip_at_another_rate_is_drawn(tmp_path):
    clip = hum(0).resampled(8000)
    plot_example(clip, clip, tmp_path / "plot.PNG")
    assert imread(tmp_path / "plot.PNG").std() > 0.1


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"must end in \.png"):
        plot_example(hum(0), hum(0), tmp_path / "plot.wav")

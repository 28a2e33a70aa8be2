"""A verdict as HTML that needs no script and no file, so that a saved notebook still shows it."""

import base64

from jinja2 import Template

from mishear.inputs.audio import Audio
from mishear.report.plots import image_bytes
from mishear.report.spectrograms import example_figure
from mishear.verdicts.results import Result, Verdict
from mishear.verdicts.summary import result_lines, verdict_lines

_PAGE = """<div class="tex2jax_ignore mathjax_ignore"><table>
{% for label, text in lines %}
<tr><th>{{ label }}</th><td style="text-align: left">{{ text }}</td></tr>
{% endfor %}
{% for name, wav in players.items() %}
<tr><th>hear the {{ name }}</th><td style="text-align: left">
<audio controls aria-label="The {{ name }}" src="data:audio/wav;base64,{{ wav }}"></audio></td></tr>
{% endfor %}
</table>
{% if plot %}
<img alt="Both spectrograms, and the change against the masking threshold"
 style="max-width: 100%" src="data:image/png;base64,{{ plot }}">
{% else %}
<p>The masking plot needs the original: give it to <code>mishear.check</code>.</p>
{% endif %}</div>"""


def verdict_html(verdict: Verdict) -> str:
    original, example = verdict.compared or (None, _stored_example(verdict))
    clips = {"original": original, "example": example}
    plot = original and example and image_bytes(example_figure(original, example), "png", dpi=80)
    return Template(_PAGE, autoescape=True).render(
        lines=result_lines(verdict) if isinstance(verdict, Result) else verdict_lines(verdict),
        players={name: _encoded(clip.wav_bytes()) for name, clip in clips.items() if clip},
        plot=plot and _encoded(plot),
    )


def _stored_example(verdict: Verdict) -> Audio | None:
    """Of a long recording, only the span."""
    if not isinstance(verdict, Result):
        return None
    if not verdict.span_s:
        return verdict.audio
    start, stop = (round(time_s * verdict.rate) for time_s in verdict.span_s)
    return Audio(verdict.audio.samples[start:stop], verdict.rate)


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()

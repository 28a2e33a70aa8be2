"""Two stand-ins for a room: arithmetic, and a virtual card behind the real PortAudio."""

import ctypes
import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
import soxr
from scipy import signal

from mishear.inputs.audio import Audio, load_audio
from mishear.overair.card import Capture


@dataclass
class SimulatedCard:
    """`faults` holds one function for each take; it gets the samples and may spoil them."""

    rate: int = 48_000
    latency_s: float = 0.123
    response: np.ndarray = field(default_factory=lambda: np.ones(1))
    noise: float = 1e-4
    drift: float = 0.0
    interrupted: bool = False
    faults: list = field(default_factory=list)
    takes: int = 0

    @property
    def description(self):
        return {"input": "simulated", "output": "simulated"}

    def play_and_record(self, sound):
        self.takes += 1
        heard = signal.fftconvolve(sound.samples, self.response)[: len(sound.samples)]
        heard = soxr.resample(heard, sound.rate, self.rate * (1 + self.drift))
        delay = round(self.latency_s * self.rate)
        heard = np.pad(heard, (delay, 0))[: len(heard)] if delay >= 0 else heard[-delay:]
        heard += self.noise * np.random.default_rng(self.takes).standard_normal(len(heard))
        if self.faults:
            heard = self.faults.pop(0)(heard)
        return Capture(Audio(heard.clip(-1, 1).astype(np.float32), self.rate), self.interrupted)


@pytest.fixture
def simulated_card():
    return SimulatedCard


@pytest.fixture(scope="session")
def speech():
    return load_audio(resources.files("mishear") / "data/demo.flac")


@pytest.fixture(scope="session")
def virtual_card():
    """Sound devices on a private PulseAudio; ALSA is shown no others, so nothing is heard.

    What is played on "loop44100" or "loop48000" is recorded from the same device. What is played
    on "far" reaches its microphone about 0.3 s later.
    """
    if not shutil.which("pulseaudio"):
        pytest.skip("needs pulseaudio, libportaudio2 and libasound2-plugins")
    # Not pytest's folder: a socket's path has a short limit.
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        home = Path(name)
        socket = home / "socket"
        devices = {
            "loop44100": ("a", "a"),
            "loop48000": ("b", "b"),
            "far": ("b", "c"),
        }
        (home / "alsa.conf").write_text(
            # PortAudio 19.6 aborts unless at least one listed device fails to open.
            "pcm.unusable { type empty }\n"
            + "".join(_alsa_device(device, socket, *sinks) for device, sinks in devices.items())
        )
        (home / "client.conf").write_text(f"autospawn = no\ncookie-file = {home}/cookie\n")
        patch.setenv("ALSA_CONFIG_PATH", str(home / "alsa.conf"))
        patch.setenv("PULSE_CLIENTCONFIG", str(home / "client.conf"))
        patch.setenv("PULSE_SERVER", f"unix:{socket}")
        server = _start_pulseaudio(home, socket)
        try:
            _wait_for(server, home)
            _list_devices_anew()
            yield
        finally:
            server.kill()
            server.wait()


def _list_devices_anew():
    """PortAudio lists them when it is imported, and pyroomacoustics may have imported it."""
    import sounddevice

    sounddevice._terminate()
    ctypes.CDLL("libasound.so.2").snd_config_update_free_global()
    sounddevice._initialize()


def _alsa_device(name, socket, plays_to, records_from):
    pulse = f'type pulse server "unix:{socket}" device'
    return (
        f'pcm.{name} {{ type asym playback.pcm {{ {pulse} "{plays_to}" }} '
        f'capture.pcm {{ {pulse} "{records_from}.monitor" }} }}\n'
    )


def _start_pulseaudio(home, socket):
    sink = "module-null-sink channels=1 format=float32le norewinds=1"
    modules = [
        "module-null-sink sink_name=a rate=44100",  # The defaults: stereo, and slow to wake.
        f"{sink} sink_name=b rate=48000",
        f"{sink} sink_name=c rate=48000",
        "module-loopback source=b.monitor sink=c latency_msec=300 adjust_time=0",
        f"module-native-protocol-unix socket={socket} auth-anonymous=1",
    ]
    command = "pulseaudio -n --daemonize=no --exit-idle-time=-1 --use-pid-file=no --disable-shm=yes"
    with (home / "log").open("w") as log:
        return subprocess.Popen(
            [*command.split(), "--realtime=no", *(f"--load={module}" for module in modules)],
            env={
                "PATH": os.environ["PATH"],
                "HOME": str(home),
                "XDG_RUNTIME_DIR": str(home),
                "DBUS_SESSION_BUS_ADDRESS": "disabled:",
                "DBUS_SYSTEM_BUS_ADDRESS": "disabled:",
            },
            stdout=log,
            stderr=log,
        )


def _wait_for(server, home):
    deadline = time.monotonic() + 60
    while subprocess.run(["pactl", "info"], capture_output=True).returncode:
        if server.poll() is not None or time.monotonic() > deadline:
            pytest.fail(f"PulseAudio did not start: {(home / 'log').read_text()}")
        time.sleep(0.1)

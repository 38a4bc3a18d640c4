"""How the Hugging Face hub's client is set up. It reads these variables once, when it is imported."""

import os

_LONGEST_WAIT = 86_400  # seconds; from about 25 days, which people set to mean "for ever", its connections overflow


def configure_hub() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        if os.environ.get(name, "").isdecimal() and int(os.environ[name]) > _LONGEST_WAIT:
            os.environ[name] = str(_LONGEST_WAIT)

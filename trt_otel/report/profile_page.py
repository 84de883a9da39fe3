"""A profile as one HTML page that needs nothing else."""

from typing import TextIO

from trt_otel.records import Profile
from trt_otel.report import templating


def write(profile: Profile, file: TextIO) -> None:
    """The whole report of one profile."""
    templating.render("profile_page.html", file, measured=profile)

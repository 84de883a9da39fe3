"""Writes the rules, dashboards and runbooks from deploy/generate/settings.py."""

import argparse
import sys
from pathlib import Path

from deploy.generate import check_settings

ROOT = Path(__file__).parents[2]


def main(arguments: list[str] | None = None, root: Path = ROOT) -> int:
    parser = argparse.ArgumentParser(prog="python -m deploy.generate", description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 if stale")
    check = parser.parse_args(arguments).check
    if problems := list(check_settings.problems()):
        parser.exit(2, "".join(f"deploy/generate/settings.py: {each}\n" for each in problems))
    from deploy.generate import files  # It reads the settings as it is imported.

    stale = False
    for name, text in files.render().items():
        path = root / name
        if path.exists() and path.read_text(encoding="utf-8") == text:
            continue
        stale = True
        if check:
            print(f"{name} is stale: run `python -m deploy.generate`", file=sys.stderr)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
            print(f"wrote {name}")
    return int(check and stale)


if __name__ == "__main__":
    sys.exit(main())

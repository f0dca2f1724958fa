"""The skill to compare may be in a file, a folder or an earlier git commit.

`read_skill` finds it from the short name in the suite. Its text becomes the target's system prompt.
"""

import io
import subprocess
from pathlib import Path

from omk_runtime.errors import InputError, suggest
from omk_runtime.suite.readers.files import MAX_ROW, read_target_text, too_long_a_text

PLACES = ("{}", "{}/SKILL.md", "{}.md", "skills/{}", "skills/{}.md", "skills/{}/SKILL.md")


def read_skill(skill: str, root: Path) -> str | None:
    if skill == "baseline":
        return None
    if skill.startswith("git:"):
        return _from_git(skill, root)
    for place in PLACES:
        if (path := root / place.format(skill)).is_file():
            return read_target_text(path)
    known = [path.stem for path in root.glob("skills/*.md")]
    known += [path.parent.name for path in root.glob("skills/*/SKILL.md")]
    fix = suggest(skill, [*known, "baseline"]) if known else "name a file, or a folder that holds SKILL.md"
    raise InputError(f"there is no skill `{skill}` in {root} or its skills/ folder", fix)


def _from_git(skill: str, root: Path) -> str:
    ref, _, name = skill.removeprefix("git:").partition(":")
    if not ref or not name or ref.startswith("-"):
        raise InputError(f"`{skill}` is not git:REF:PATH", "write it as git:HEAD:skills/review.md")

    def git(*args: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(["git", *args], cwd=root, stdin=subprocess.DEVNULL, capture_output=True)

    try:
        if git("rev-parse", "--verify", f"{ref}^{{commit}}").returncode:
            raise InputError(f"git knows no commit `{ref}` in {root}", "check the name, or fetch it")
        for start in "./", "":  # beside the suite, then from the top of the repository
            for place in PLACES:
                blob = f"{ref}:{start}{place.format(name.rstrip('/'))}"
                if int(git("cat-file", "-s", blob).stdout or 0) > MAX_ROW:
                    raise too_long_a_text(f"`{skill}`")
                found = git("cat-file", "blob", blob)
                if found.returncode == 0:
                    return io.TextIOWrapper(io.BytesIO(found.stdout), "utf-8-sig").read()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read `{skill}`: {error}", "it takes git, and a UTF-8 file") from error
    raise InputError(f"commit `{ref}` holds no skill `{name}`", f"`git ls-tree -r {ref}` lists its files")

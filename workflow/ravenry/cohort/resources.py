"""Where the Snakefile, its rules and the default settings are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries them inside the package; a checkout has them at its top.
WORKFLOW = PACKAGE / "_workflow" if (PACKAGE / "_workflow").is_dir() else PACKAGE.parents[1]
SNAKEFILE = WORKFLOW / "Snakefile"
SCRIPTS = WORKFLOW / "scripts"
DEFAULTS = WORKFLOW / "config.yaml"
ANTS_LOCK = WORKFLOW / "envs" / "ants.lock"
PROFILES = WORKFLOW / "workflow" / "profiles"

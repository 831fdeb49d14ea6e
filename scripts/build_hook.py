"""The packaging hook that puts the template of a new database into a wheel. Git does not hold that file."""

import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class TemplateHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sys.path.insert(0, self.root)
        from scripts.empty_database import build

        build_data["artifacts"].append(f"/{build().relative_to(self.root).as_posix()}")

"""All that opgraph needs to learn a framework, in one folder outside the package. `toynet` is that framework."""

from pathlib import Path

from analyzer._analyses.shapes import translations
from analyzer._capture import registry as frameworks
from analyzer._formats import registry as formats
from analyzer._model import catalog
from tests.toy_framework.format import ToyFormat
from tests.toy_framework.live import LiveToy
from tests.toy_framework.shapes import TOY


def register():
    catalog.add_folder(Path(__file__).parent)
    formats.register(ToyFormat())
    frameworks.register(LiveToy())
    translations.register(TOY, "toy", "toy_live")

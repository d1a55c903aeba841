"""Copy the experiments' figures into the docs. PNGs are cut down to 256 colours, which makes them far smaller."""

import shutil
from pathlib import Path

from output import FOLDER
from PIL import Image

FIGURES = Path(__file__).parents[1] / "docs" / "figures"

FIGURES.mkdir(exist_ok=True)
for source in FOLDER.glob("*.gif"):
    shutil.copy(source, FIGURES)
for source in FOLDER.glob("*.png"):
    with Image.open(source) as image:
        image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3).save(
            FIGURES / source.name, optimize=True
        )

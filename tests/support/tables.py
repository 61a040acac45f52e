"""Small tables with known faults, and estimators that misbehave."""

import io
import os
import time
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
from openpyxl.xml.constants import ARC_CONTENT_TYPES, SHARED_STRINGS, SHEET_MAIN_NS
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pipeline.tasks.dataprep.operators import BY_NAME, OPERATORS


def planted(rows=120, seed=0, noise_columns=2):
    """y follows the logarithm of `amount`, and nothing else."""
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=rows)
    frame = pd.DataFrame({f"noise{i}": rng.normal(size=rows) for i in range(noise_columns)})
    return frame.assign(amount=np.exp(2 * hidden), y=hidden + rng.normal(0, 0.1, rows))


def messy(rows=90, seed=0):
    """Every operator fits some column."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.lognormal(0, 0.6, rows).round(2),
            "code": rng.integers(1, 5, rows),
            "town": rng.choice(["Oslo", "Nice", "Köln"], rows),
            "note": [f"{rng.choice(['big', 'small'])} {rng.integers(500)} kg" for _ in range(rows)],
        }
    )
    frame["y"] = np.where(frame["size"] + rng.normal(0, 0.5, rows) > 1, "yes", "no")
    for name in ("size", "town", "note"):
        frame[name] = frame[name].mask(rng.random(rows) < 0.1)
    return pd.concat([frame, frame.head(6)], ignore_index=True)


def save(frame, name="table.csv"):
    Path(name).parent.mkdir(exist_ok=True)
    frame.to_csv(name, index=False)
    return Path(name)


def pool(**frames):
    for name, frame in frames.items():
        save(frame, f"pool/{name}.csv")
    Path("pool/manifest.yaml").write_text("".join(f"{name}.csv: y\n" for name in frames))
    return "pool"


def action(operator, column=0):
    return {"operator": OPERATORS.index(BY_NAME[operator]), "column": column}


def own_pipeline():
    """Picks its columns by name, as a user's pipeline would."""
    return make_pipeline(make_column_transformer((StandardScaler(), ["amount", "noise0"])), Ridge())


class Fragile(Ridge):
    """Fails in its own way once a column has been dropped."""

    def __init__(self, how="raise"):
        super().__init__()
        self.how = how

    def fit(self, inputs, target):
        if inputs.shape[1] < 3:
            {"raise": lambda: 1 / 0, "hang": lambda: time.sleep(60), "exit": lambda: os._exit(3)}[
                self.how
            ]()
        return super().fit(inputs, target)


def workbook(rows, strings="", name="table.xlsx", method=zipfile.ZIP_DEFLATED):
    """From the XML of a sheet's rows and of the shared strings, which openpyxl would not write."""
    openpyxl.Workbook().save(empty := io.BytesIO())
    with zipfile.ZipFile(empty) as archive:
        parts = {part: archive.read(part).decode() for part in archive.namelist()}
    space = f'xmlns="{SHEET_MAIN_NS}"'
    sheet = f"<worksheet {space}><sheetData>{rows}</sheetData></worksheet>"
    entry = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/>'
    parts["xl/worksheets/sheet1.xml"] = sheet
    parts["xl/sharedStrings.xml"] = f"<sst {space}>{strings}</sst>"
    parts[ARC_CONTENT_TYPES] = parts[ARC_CONTENT_TYPES].replace("</Types>", f"{entry}</Types>")
    with zipfile.ZipFile(name, "w", method) as archive:
        for part, text in parts.items():
            archive.writestr(part, text)
    return Path(name)

"""Writes the workbooks in this folder with openpyxl, and has LibreOffice save each again."""

import subprocess
from pathlib import Path

from openpyxl import Workbook

FOLDER = Path(__file__).parent
HEADER = ["Plant", "Purchase Requisition", "Purpose"]

Rows = list[list[object]]


def save(name: str, sheets: dict[str, Rows], hidden_rows: tuple[int, ...] = ()) -> None:
    workbook = Workbook()
    workbook.remove(workbook.worksheets[0])
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "Old" else "visible"
        for row in rows:
            sheet.append(row)
    for number in hidden_rows:
        workbook.worksheets[-1].row_dimensions[number].hidden = True
    path = FOLDER / "openpyxl" / f"{name}.xlsx"
    path.parent.mkdir(exist_ok=True)
    workbook.save(path)
    convert = ["soffice", "--headless", "--convert-to", "xlsx", "--outdir"]
    subprocess.run([*convert, FOLDER / "libreoffice", path], check=True)


save(
    "filtered",
    {
        "Notes": [["Ask Purchasing before Friday"]],
        "Old": [[*HEADER], [1000, 10000099]],
        "R&D <open>": [
            ["Open requisitions"],
            [],
            [*HEADER],
            [1000, 10000071, 'Öl, 5"', None, "a note beside the table"],
            [2000, 10000072, "Hidden"],
            [1000, " 0010000073 "],
            [None, None, None, None, "a note alone"],
        ],
    },
    hidden_rows=(5,),
)
save("two_weeks", {"Week 1": [[*HEADER], [1000, 71]], "Week 2": [[*HEADER], [1000, 72]]})
save("formula", {"Sheet": [[*HEADER], [None, "=70+1"], [None, '=IF(1=2,1,"")']]})
save(
    "bad_cells", {"Sheet": [[*HEADER], [1000, 12345678901234567], [1000, 71, "#N/A"], [1000, 7.5]]}
)

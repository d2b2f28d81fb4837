"""What python-calamine does not report about a sheet, read from the XML of .xlsx and .ods files."""

import posixpath
import re
from dataclasses import dataclass, field
from xml.etree import ElementTree
from zipfile import ZipFile

# Zero-based (row, column).
type CellPosition = tuple[int, int]

_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


@dataclass
class SheetStructure:
    """The extent of a sheet, which is known before python-calamine allocates all of it.

    Attributes
    ----------
    row_count, column_count : int
        The size of the rectangle from A1 that contains every non-empty cell.
    stored_cell_count : int
        The number of non-empty cells that the file stores individually.
    uncalculated_cells : list of (row, column)
        The formulas that have no stored result.
    merged_ranges : list of (first cell, last cell)
        Filled only for .ods, since python-calamine reports those of the other formats.
    """

    row_count: int = 0
    column_count: int = 0
    stored_cell_count: int = 0
    uncalculated_cells: list[CellPosition] = field(default_factory=list)
    merged_ranges: list[tuple[CellPosition, CellPosition]] = field(default_factory=list)

    def add_cell(self, row: int, column: int) -> None:
        """Count a non-empty cell, and extend the rectangle to contain it."""
        self.stored_cell_count += 1
        self.row_count = max(self.row_count, row + 1)
        self.column_count = max(self.column_count, column + 1)


def format_address(row: int, column: int) -> str:
    """Return the address of a cell, such as "B3" for `row` 2 and `column` 1."""
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


def _parse_address(address: str) -> CellPosition:
    """Return the position of the cell at `address`; the inverse of `format_address`."""
    letters = address.rstrip("0123456789")
    column_number = 0
    for letter in letters.upper():
        column_number = 26 * column_number + ord(letter) - ord("A") + 1
    return int(address[len(letters) :]) - 1, column_number - 1


def scan_xlsx_sheets(archive: ZipFile) -> dict[str, SheetStructure]:
    """Return the structure of each sheet of the .xlsx file `archive`, by name."""
    # Member names are case-insensitive, and some programs write them with backslashes.
    members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    workbook = ElementTree.fromstring(archive.read(members["xl/workbook.xml"]))
    relations = ElementTree.fromstring(archive.read(members["xl/_rels/workbook.xml.rels"]))
    targets = {relation.get("Id"): relation.attrib["Target"] for relation in relations}
    is_stale = any(
        element.get("fullCalcOnLoad") in ("1", "true") for element in workbook.iterfind("{*}calcPr")
    )
    structures = {}
    for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
        (relation_id,) = (value for key, value in sheet.items() if key.endswith("}id"))
        path = re.sub("^/?xl/", "", targets.get(relation_id, "").lower())
        if member := members.get(posixpath.normpath(f"xl/{path}")):
            structures[sheet.attrib["name"]] = _scan_xlsx_sheet(archive, member, is_stale)
    return structures


def _scan_xlsx_sheet(archive: ZipFile, member: str, is_stale: bool) -> SheetStructure:
    """Return the structure of the sheet in `member`.

    `is_stale` is True if the workbook requests recalculation. XlsxWriter does so, and stores 0 as
    the result of every formula.
    """
    structure = SheetStructure()
    results: dict[CellPosition, str] = {}
    row = -1
    with archive.open(member) as file:
        for _, element in ElementTree.iterparse(file):
            if not element.tag.endswith("}row"):
                continue
            namespace = element.tag.removesuffix("row")
            row, column = int(element.get("r", row + 2)) - 1, -1
            for cell in element:
                address = cell.get("r")
                row, column = _parse_address(address) if address else (row, column + 1)
                if len(cell):
                    structure.add_cell(row, column)
                if cell.find(f"{namespace}f") is not None:
                    result = cell.findtext(f"{namespace}v")
                    if result or (result == "" and cell.get("t") == "str"):
                        results[row, column] = result
                    elif cell.find(f"{namespace}is") is None:
                        structure.uncalculated_cells.append((row, column))
            element.clear()
    if is_stale and set(results.values()) == {"0"}:
        structure.uncalculated_cells += results
    return structure


def scan_ods_sheets(archive: ZipFile) -> dict[str, SheetStructure]:
    """Return the structure of each sheet of the .ods file `archive`, by name."""

    def get_count(element: ElementTree.Element, attribute: str) -> int:
        return max(1, int(element.get(f"{_ODS_TABLE}number-{attribute}", 1)))

    structures, structure, row = {}, SheetStructure(), 0
    with archive.open("content.xml") as file:
        for _, element in ElementTree.iterparse(file):
            if element.tag == f"{_ODS_TABLE}table":
                structures[element.get(f"{_ODS_TABLE}name", "")] = structure
                structure, row = SheetStructure(), 0
            elif element.tag == f"{_ODS_TABLE}table-row":
                row_repeats, column = get_count(element, "rows-repeated"), 0
                for cell in element:
                    column_repeats = get_count(cell, "columns-repeated")
                    has_value = _ODS_VALUE_TYPE in cell.attrib
                    if has_value or f"{_ODS_TABLE}formula" in cell.attrib:
                        structure.add_cell(row + row_repeats - 1, column + column_repeats - 1)
                        # LibreOffice stores an empty text result as a paragraph without a type.
                        if not has_value and not len(cell):
                            structure.uncalculated_cells.append((row, column))
                        last_cell = (
                            row + get_count(cell, "rows-spanned") - 1,
                            column + get_count(cell, "columns-spanned") - 1,
                        )
                        if last_cell != (row, column):
                            structure.merged_ranges.append(((row, column), last_cell))
                    column += column_repeats
                row += row_repeats
                element.clear()
    return structures

"""Prints tables as floats to paste into a paper, or as a whole document. Lengths are in points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from merbench.report.latex import fitting
from merbench.report.latex.fitting import LONGEST_WORD, PADDING, Plan
from merbench.report.latex.text import CHINESE_MACRO, FONT_SIZE, latex_text, lines_of, width_of
from merbench.report.row_marks import DAGGER
from merbench.report.text_table import Cell, Section, TextTable

POINTS_IN_A_MILLIMETRE = 72.27 / 25.4
# Those of LaTeX's two-column article: its width on A4, and its height on US letter. The conferences' are larger.
_COLUMN, _PAGE, _HEIGHT = 221, 452, 540
_DOCUMENT = 180 * POINTS_IN_A_MILLIMETRE
_LINE = 10
_BETWEEN_ROWS, _BETWEEN_SECTIONS = 2, 6
# The rules of one panel, and the space below it.
_RULES = 22
# LaTeX can hold back only so many floats, and the paper has some of its own.
_WAITING_FLOATS = 12
# A fixed size, since \footnotesize would be too large in a 12-point paper. And ctex spreads the lines.
_SIZE = rf"\linespread{{1}}\fontsize{{{FONT_SIZE}}}{{{_LINE}}}\selectfont\setlength{{\tabcolsep}}{{{PADDING}pt}}"
_STACK_MACRO = r"\providecommand{\mbstack}[1]{\begin{tabular}[t]{@{}c@{}}#1\end{tabular}}"
_ABOUT_CHINESE = (
    r"% Chinese names need \usepackage{ctex} or xeCJK, best with XeLaTeX. Without that they are printed as code points."
)


@dataclass(frozen=True)
class _Block:
    """One ``tabular``: the `columns` of a panel, and as many lines as fit on a page."""

    columns: list[int]
    sections: list[Section]
    height: float


def fragment(tables: Sequence[TextTable], label: str, width: float | None = None) -> str:
    """Give floats that need only the package booktabs.

    Parameters
    ----------
    tables : list of TextTable
    label : str
        The first float is ``tab:LABEL``, and the next ``tab:LABEL-2``.
    width : float, optional
        That of the text of a one-column paper, in points. By default the paper has two columns.
    """
    parts = []
    floats = (own for table in tables for own in _floats(table, width))
    for number, (environment, caption, body) in enumerate(floats, 1):
        lines = [rf"\begin{{{environment}}}[tp]", rf"\caption{{{_paragraph(caption)}}}"]
        lines += [rf"\label{{tab:{label}{f'-{number}' if number > 1 else ''}}}", rf"\smallskip\centering{_SIZE}"]
        lines += [*body, rf"\end{{{environment}}}"]
        parts.append("\n".join([r"\clearpage", *lines] if number % _WAITING_FLOATS == 0 else lines))
    text = "\n\n".join(parts)
    return "\n".join([r"% Needs \usepackage{booktabs}", *_macros(text), text, ""])


def document(tables: Sequence[TextTable], comment: str, last_note: str) -> str:
    """Give a whole document, whose tables run over as many pages as they need.

    Parameters
    ----------
    tables : list of TextTable
    comment : str
        Its first line.
    last_note : str
        What is printed below the last table.
    """
    body = []
    for table in tables:
        plan = fitting.plan(table, _DOCUMENT)
        for columns in plan.panels:
            caption = table.caption + " (continued)" * (columns is not plan.panels[0])
            head = _head(table, plan, columns)
            body += ["", rf"\begin{{longtable}}{{{_preamble(table, plan, columns)}}}"]
            body += [rf"\caption{{{_paragraph(caption)}}} \\", *head, r"\endfirsthead", *head, r"\endhead"]
            body += [*_body(table, plan, columns, table.sections), r"\end{longtable}"]
        body += [rf"{_paragraph(note)}\par" for note in table.notes]
    text = "\n".join([*body, "", rf"\medskip {_paragraph(last_note)}"])
    lines = [f"% {comment}", r"\documentclass{article}", r"\usepackage[a4paper,margin=15mm]{geometry}"]
    lines += [r"\usepackage{booktabs,longtable}", *_macros(text)]
    if CHINESE_MACRO in lines:
        lines.append(r"\ifdefined\XeTeXversion\IfFileExists{ctex.sty}{\usepackage[scheme=plain]{ctex}}{}\fi")
    lines += [r"\setlength{\LTcapwidth}{\textwidth}", rf"\begin{{document}}\raggedright{_SIZE}"]
    return "\n".join([*lines, text, r"\end{document}", ""])


def _macros(text: str) -> list[str]:
    """A user's backslash is escaped, so no name can look like one of these."""
    chinese = [_ABOUT_CHINESE, CHINESE_MACRO] if r"\mbchinese{" in text else []
    return [*chinese, _STACK_MACRO] if r"\mbstack{" in text else chinese


def _paragraph(text: str) -> str:
    return latex_text(text, 1.5 * LONGEST_WORD)


def _floats(table: TextTable, width: float | None) -> Iterator[tuple[str, str, list[str]]]:
    """The environment, the caption and the lines of each."""
    environment, room = "table", width or _COLUMN
    plan = fitting.plan(table, room)
    if width is None and (len(plan.panels) > 1 or plan.wraps_names):
        environment, room = "table*", _PAGE
        plan = fitting.plan(table, room)
    # The caption is in the paper's own size, which may be 12 points on lines of 14.5.
    caption = 14.5 * lines_of(f"Table 10: {table.caption} (part 10 of 10)", room * FONT_SIZE / 12, LONGEST_WORD) + 15
    notes = _LINE * sum(lines_of(note, room, LONGEST_WORD) for note in table.notes)
    height = max(_HEIGHT - caption - notes, _HEIGHT / 4)
    pages: list[list[_Block]] = [[]]
    for block in _blocks(table, plan, height):
        if pages[-1] and sum(own.height for own in pages[-1]) + block.height > height:
            pages.append([])
        pages[-1].append(block)
    for number, blocks in enumerate(pages, 1):
        body = [line for block in blocks for line in _tabular(table, plan, block)]
        # Each part may end up on another page, so each explains its marks.
        body += [r"\raggedright", *(rf"{_paragraph(note)}\par" for note in table.notes)]
        yield environment, table.caption + f" (part {number} of {len(pages)})" * (len(pages) > 1), body


def _blocks(table: TextTable, plan: Plan, height: float) -> Iterator[_Block]:
    head = _RULES + _LINE * fitting.heading_lines(table, plan)
    heights = [fitting.height_in_lines(table, plan, line) for line in table.lines]
    between = _BETWEEN_ROWS if max(heights) > 1 else 0
    for columns in plan.panels:
        sections: list[Section] = []
        used: float = head
        for section in table.sections:
            opening = _LINE * bool(section.title) + _BETWEEN_SECTIONS * bool(sections)
            for position, line in enumerate(section.lines):
                needed = _LINE * fitting.height_in_lines(table, plan, line) + between
                if sections and used + needed + opening > height:
                    yield _Block(columns, sections, used)
                    sections, used = [], head
                if position == 0 or not sections:
                    sections.append(Section(section.title, []))
                    used += opening
                sections[-1].lines.append(line)
                used += needed
        yield _Block(columns, sections, used)


def _tabular(table: TextTable, plan: Plan, block: _Block) -> list[str]:
    preamble = _preamble(table, plan, block.columns)
    lines = [*_head(table, plan, block.columns), *_body(table, plan, block.columns, block.sections)]
    if len(plan.panels) == 1:
        return [rf"\begin{{tabular}}{{{preamble}}}", *lines, r"\end{tabular}\par\smallskip"]
    # Panels look like one table if they are equally wide.
    begin = rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}{preamble}}}"
    return [begin, *lines, r"\end{tabular*}\par\smallskip"]


def _preamble(table: TextTable, plan: Plan, columns: list[int]) -> str:
    def letter(i: int) -> str:
        if i == table.name_column and plan.wraps_names:
            return f"p{{{plan.widths[i]:.0f}pt}}"
        return "l" if table.headings[i].left else "c"

    return "".join(map(letter, columns))


def _head(table: TextTable, plan: Plan, columns: list[int]) -> list[str]:
    lines, above, rules = [r"\toprule"], [], []
    for title, run in fitting.groups(table, columns):
        if title:
            text = _title(title, "", fitting.inner_width(plan.widths, run), r"\centering")
            above.append(rf"\multicolumn{{{len(run)}}}{{c}}{{{text}}}")
            rules.append(rf"\cmidrule(lr){{{columns.index(run[0]) + 1}-{columns.index(run[-1]) + 1}}}")
        else:
            above += [""] * len(run)
    if rules:
        lines += [_line(above), " ".join(rules)]
    titles = [
        _title(own.title, own.marks, plan.widths[i], r"\raggedright" if own.left else r"\centering")
        for i, own in enumerate(table.headings)
        if i in columns
    ]
    return [*lines, _line(titles), r"\midrule"]


def _title(text: str, marks: str, width: float, alignment: str) -> str:
    if width_of(text + marks) <= width + 0.01:
        return latex_text(text) + _marks(marks)
    return rf"\parbox[b]{{{width:.1f}pt}}{{{alignment} {latex_text(text, LONGEST_WORD)}{_marks(marks)}\strut}}"


def _body(table: TextTable, plan: Plan, columns: list[int], sections: list[Section]) -> list[str]:
    lines = []
    # Where rows take several lines of text, a little space shows where each one starts.
    is_tall = any(fitting.height_in_lines(table, plan, line) > 1 for own in sections for line in own.lines)
    for position, section in enumerate(sections):
        if position:
            lines.append(r"\midrule")
        if section.title:
            lines.append(_line([rf"\multicolumn{{{len(columns)}}}{{@{{}}l}}{{\emph{{{latex_text(section.title)}}}}}"]))
        for line in section.lines:
            if is_tall and line is not section.lines[0]:
                lines.append(rf"\addlinespace[{_BETWEEN_ROWS}pt]")
            cells = [
                _name(line[i], plan.wraps_names) if i == table.name_column else _number(line[i], plan.stacked)
                for i in columns
            ]
            lines.append(_line(cells))
    return [*lines, r"\bottomrule"]


def _line(cells: list[str]) -> str:
    # The command that ends the line before would take [ or * for its option.
    return "{}" * cells[0].startswith(("[", "*")) + " & ".join(cells) + r" \\"


def _marks(marks: str) -> str:
    return "$^{" + r"\,".join(r"\dagger" if m == DAGGER else rf"\mathrm{{{m}}}" for m in marks) + "}$" if marks else ""


def _name(cell: Cell, wrapped: bool) -> str:
    text = latex_text(cell.text, LONGEST_WORD) if wrapped else latex_text(cell.text)
    text = " ".join([text + _marks(cell.marks), *map(latex_text, cell.after)])
    return rf"\raggedright {text}" if wrapped else text


def _number(cell: Cell, stacked: bool) -> str:
    text = latex_text(cell.text)
    parts = [(rf"\textbf{{{text}}}" if cell.bold else text) + _marks(cell.marks), *map(latex_text, cell.after)]
    return r"\mbstack{" + r"\\ ".join(parts) + "}" if stacked and cell.after else " ".join(parts)

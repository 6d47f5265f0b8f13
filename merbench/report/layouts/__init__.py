"""The tables of a paper.

Each layout is a module whose ``fits`` says which results it takes, and whose ``tables`` gives their numbers as `Table`
objects. `printing` and `spreadsheet` turn those into text, and `fragments` does all of it for ``merbench table``.
"""

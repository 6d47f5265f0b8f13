"""``python -m tools.reference``."""

from tools.reference.pages import FOLDER, pages

for name, text in pages().items():
    (FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
    (FOLDER / name).write_text(text, encoding="utf-8", newline="\n")
print(f"Wrote the pages in {FOLDER}")

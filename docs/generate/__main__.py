from docs.generate import FOLDER, PAGES, text_of

for name in PAGES:
    (FOLDER / name).write_text(text_of(name), encoding="utf-8")

"""One file for each `format`.

Each has `read(path, layout, settings)`, which returns a `Dataset`. It may have `Options`, a struct of its own keys,
which it finds in `settings.options`; and `generate(settings)`, if it makes its files itself.
"""

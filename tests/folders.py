"""Output folders, as a test compares them."""


def contents(folder):
    """Return every file's bytes, but for the records that hold times, and the manifests of those."""
    files = (path for path in folder.rglob("*") if path.is_file())
    timed = ("run.json", "model.json", ".manifest")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files if not path.name.endswith(timed)}

"""Whether a folder's subfolders are its classes, given what its tables say."""

from dataclasses import replace
from pathlib import Path

from shipsight.core.errors import ShipsightError
from shipsight.core.words import some
from shipsight.data.labels import label_key
from shipsight.data.readers.listing import Listing, command_for
from shipsight.data.readers.survey import Survey


def labels_from_folders(survey: Survey, folders: dict[Path, Path], tables: list[Listing]) -> dict[Path, str]:
    """`folders` has the folder that might be each photo's class. Returns the labels of those where it is."""
    # A name that the file system couldn't decode has no form in JSON.
    names = {photo: folder.name.encode(errors="backslashreplace").decode() for photo, folder in folders.items()}
    keys = {photo: label_key(name) for photo, name in names.items()}
    for table in tables:
        if table.has_labels and not table.confirmed and _says_less_than_folders(table, keys):
            table.has_labels, table.examples = False, [replace(item, label="") for item in table.examples]
            table.notes.append(
                f"{table.source}: its column adds nothing to the folders' names, so those are the labels."
            )
    tables = [table for table in tables if table.has_labels]
    labels = {
        label_key(label) for table in tables for label in (*table.proposed, *(item.label for item in table.examples))
    }
    tables = [table for table in tables if not survey.is_output(table.source)]
    if not tables:
        return names

    # A folder that a table reaches into is a class only if it is named like one. Otherwise it is a day or a camera.
    candidates, listed = set(keys.values()), {item.path for table in tables for item in table.examples}
    classes, reached = candidates & labels, set()
    for table in tables:
        own = {keys[item.path] for item in table.examples if item.path in keys}
        reached |= own
        if table.confirmed:
            classes |= own if own & labels else set()
            continue
        for item in table.examples:
            if item.label and keys.get(item.path) in labels and keys[item.path] != label_key(item.label):
                raise _undecided(survey, table, f"it calls {item.path} '{item.label}'")
        if len(candidates) > 1 and (others := own - labels):
            if table.guessed_column:
                raise _undecided(survey, table, "nothing in it is headed 'label'")
            if unlisted := next((photo for photo in keys if keys[photo] in others and photo not in listed), None):
                raise _undecided(survey, table, f"it does not list {unlisted}")
    if classes:
        classes |= candidates - reached
    elif len(candidates - reached) > 1:
        raise _undecided(survey, tables[0], f"it lists no photo in {some(sorted(candidates - reached))}")
    return {photo: name for photo, name in names.items() if keys[photo] in classes}


def _says_less_than_folders(table: Listing, keys: dict[Path, str]) -> bool:
    """Its labels only number the folders, or were guessed from a column of addresses or remarks."""
    rows = [item for item in table.examples if item.label]
    pairs = {(keys.get(item.path), item.label) for item in rows}
    folders, labels = {folder for folder, _ in pairs}, {label for _, label in pairs}
    if None in folders or len(set(keys.values())) < 2 or folders & set(map(label_key, labels)):
        return False
    one_to_one = len(pairs) == len(folders) == len(labels) > 1
    return (one_to_one and all(map(str.isdecimal, labels))) or (table.guessed_column and 2 * len(labels) > len(rows))


def _undecided(survey: Survey, table: Listing, cause: str) -> ShipsightError:
    return ShipsightError(
        f"can't tell whether {table.source} or the folders in {survey.root} give the labels, as {cause}; "
        f"to use the folders, move that file out, and to use the file, run: {command_for(table.source)}"
    )

"""`verify`: recompute every board, and fail on any difference."""

from pathlib import Path

import msgspec

from bench.config.invocation import Invocation
from bench.core.errors import UserError, counted
from bench.leaderboard.pages import render_pages, write_pages
from bench.leaderboard.verify import stale_pages, verify_board
from bench.runs.board import boards_in


class VerifySettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    boards: str
    board: str | None
    skip: list[str]
    data_root: str
    download: bool
    write: bool
    site: str | None


def job(invocation: Invocation) -> None:
    settings = invocation.settings(VerifySettings)
    folder, problems = Path(settings.boards).expanduser(), []
    boards = [board for board in boards_in(folder) if settings.board in (None, board.name)]
    if not boards:
        raise UserError(f"{folder}: holds no board {settings.board or 'at all'}. Give its folder with boards=.")
    for board in boards:
        if board.name in settings.skip:
            print(f"{board.name}: NOT CHECKED")
            continue
        try:
            found = verify_board(board, settings.data_root, settings.download, settings.write)
        except UserError as error:
            found = [f"Board {board.name} could not be checked: {error}"]
        problems += found
        print(f"{board.name}: {'FAILED' if found else 'recomputed ' + counted(len(board.entries()), 'row')}")
    if not problems and settings.write:
        write_pages(folder)
    if problems:
        raise UserError("\n".join(problems))
    if any(board.standings().format == 1 for board in boards_in(folder)):
        print("Every score agrees. The intervals and pages are of version 0.2: `verify write=true` renews them.")
    elif stale := stale_pages(render_pages(folder)):
        raise UserError("\n".join(stale))
    else:
        print(f"Every number and page agrees{' on the boards that were checked' if settings.skip else ''}.")
    if settings.site:
        from bench.leaderboard.site import write_site

        write_site(folder, Path(settings.site).expanduser())
        print(f"Site: {Path(settings.site) / 'index.html'}")

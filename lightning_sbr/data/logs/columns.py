"""Telling what each column of a table is, by its name."""

import re
from collections.abc import Mapping, Sequence

from lightning_sbr.errors import UserError, suggest

# Each may end in "id", "key" and the like. The names after a bar count only if none before does.
USUAL_NAMES = {
    "session": "session visit sid sess gasession usersession",
    "visitor": "visitor user customer client cookie uid userpseudo anonymous member | device",
    "item": "item product sku article asin iid aid productsku itemsku stock "
    "| track song movie video content page url",
    "history": "itemidlist itemlist items itemids previtems history prefix",
    "time": "time timestamp ts datetime eventtime eventtimestamp eventts clicktime unixtime epoch "
    "| createdat created occurredat clickedat viewedat",
    "date": "date eventdate invoicedate | day",
    "order": "timeframe step sequence seq",
    "category": "category cat productcategory itemcategory categories | genre class",
    "event": "event eventtype eventname action actiontype behavior behaviour behaviortype | type",
}
ENDINGS = ("", "id", "key", "no", "number", "code", "uuid", "utc", "ms", "s", "us", "ns")
LAST_ENDINGS = ("name",)
NO_COLUMN = "none"


def plain(name: str) -> str:
    """One spelling for all, also without RecBole's type.

    >>> {plain(name) for name in ("sessionId", "SESSION_ID", "Session ID", "session_id:token")}
    {'sessionid'}
    """
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.lower())


def _tiers(names: str) -> list[set[str]]:
    tiers = [part.split() for part in names.split("|")]
    return [
        {name + ending for name in tier for ending in endings} - {"items"} | set(tier)
        for endings in (ENDINGS, LAST_ENDINGS)
        for tier in tiers
    ]


TIERS = {role: _tiers(names) for role, names in USUAL_NAMES.items()}


def is_usual(name: str) -> bool:
    return any(plain(name) in tier for tiers in TIERS.values() for tier in tiers)


def find_columns(
    header: Sequence[str], named: Mapping[str, str | None], roles: Sequence[str], source: str
) -> dict[str, str]:
    """The column for each of the `roles` that has one. Those `named` by the user come first."""
    found = {}
    for role, name in named.items():
        if name and role in roles and (name in header or name.lower() != NO_COLUMN):
            matches = [c for c in header if c == name] or [
                c for c in header if plain(c) == plain(name)
            ]
            if len(matches) != 1:
                raise UserError(
                    f"{source} has {'several columns' if matches else 'no column'} {name!r} for "
                    f"--data.{role}.{suggest(name, header)} {listing(header)}"
                )
            found[role] = matches[0]
    free = [column for column in header if column not in found.values()]
    for role in roles:
        if named.get(role) or (role == "session" and "visitor" in found):
            continue
        tiers = ([column for column in free if plain(column) in tier] for tier in TIERS[role])
        matches = next(filter(None, tiers), [])
        needless = {"visitor": "session", "date": "time"}.get(role) in found or role not in named
        if len(matches) == 1:
            found[role] = matches[0]
        elif matches and not needless:
            raise UserError(
                f"In {source}, the {role} could be {' or '.join(map(repr, matches))}. Name it "
                f"with --data.{role}."
            )
    return found


def listing(header: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in header[:20])
    return f"Its columns are {shown}{' and more' if len(header) > 20 else ''}."

"""Telling what each column of a table is, by its name."""

import re
from collections.abc import Mapping, Sequence

from lightning_sbr.errors import UserError, suggest

# Each may have an ending, such as "id". The names after a bar count only if none before does.
USUAL_NAMES = {
    "session": "session visit sid sess gasession usersession",
    "visitor": "visitor user customer client cookie uid userpseudo anonymous member "
    "| device username",
    "item": "item product sku article asin iid aid productsku itemsku stockcode "
    "| itemname productname track song movie video content page url",
    "history": "itemidlist previtems | itemlist items itemids history prefix",
    "time": "time timestamp ts datetime eventtime eventtimestamp eventts clicktime unixtime epoch",
    "date": "date eventdate invoicedate createdat created occurredat clickedat viewedat | day",
    "order": "timeframe step sequence seq",
    "category": "category cat productcategory itemcategory categories | categoryname genre class",
    "event": "event eventtype eventname action actiontype behavior behaviour behaviortype | type",
}
ID_ENDINGS = ("", "id", "key", "no", "number", "code", "uuid")
TIME_ENDINGS = ("", "utc", "s", "ms", "us", "ns")
NO_COLUMN = "none"


def plain(name: str) -> str:
    """One spelling for all, also without RecBole's type.

    >>> {plain(name) for name in ("sessionId", "SESSION_ID", "Session ID", "session_id:token")}
    {'sessionid'}
    """
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.lower())


def _tiers(role: str) -> list[set[str]]:
    endings = TIME_ENDINGS if role in ("time", "date") else ID_ENDINGS
    tiers = (tier.split() for tier in USUAL_NAMES[role].split("|"))
    return [{name + ending for name in tier for ending in endings} for tier in tiers]


TIERS = {role: _tiers(role) for role in USUAL_NAMES}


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
        option = "time" if role == "date" else role
        if role in found or (named.get(option) or "").lower() == NO_COLUMN:
            continue
        if role == "session" and "visitor" in found:  # the user has asked for visits
            continue
        # Beside an item, a column such as `items` is a count or a basket, not the clicks before.
        tiers = TIERS[role][: 1 if role == "history" and "item" in found else None]
        matches = next(filter(None, ([c for c in free if plain(c) in tier] for tier in tiers)), [])
        needless = {"visitor": "session", "date": "time"}.get(role) in found or option not in named
        if len(matches) == 1:
            found[role] = matches[0]
        elif matches and not needless:
            raise UserError(
                f"In {source}, the {option} could be {' or '.join(map(repr, matches))}. Name it "
                f"with --data.{option}."
            )
    return found


def item_column(header: Sequence[str], logs_own: str | None) -> str | None:
    """In a table of products: the column named as the log's is, or an item's id, or just `id`."""
    for names in ({plain(logs_own or "item")}, TIERS["item"][0], {"id"}, TIERS["item"][1]):
        for column in header:
            if plain(column) in names:
                return column
    return None


def listing(header: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in header[:20])
    return f"Its columns are {shown}{' and more' if len(header) > 20 else ''}."

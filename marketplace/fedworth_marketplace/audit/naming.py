"""The log knows parties only by their ids. A fault that people read also gives their names."""

import re

from sqlalchemy.orm import Session

from fedworth_marketplace.parties import principals

PARTY = re.compile(r"\b((?:buyer|contributor)_[0-9a-f]+)\b")


def names_in(session: Session, message: str) -> dict[str, str]:
    return principals.names(session, PARTY.findall(message))


def with_names(session: Session, message: str) -> str:
    names = names_in(session, message)
    return PARTY.sub(lambda at: f"{names[at[0]]!r} ({at[0]})" if at[0] in names else at[0], message)

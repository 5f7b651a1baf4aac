"""Credits and licences, which a fine-tuned model inherits from all of its ancestors."""

from models.bundles.bundle import Bundle, ModelCard

SEPARATOR = "; "
_ANCESTRY_KEY = "fine_tuned_from"


def merge_notices(*notices: str | None) -> str | None:
    """Join the distinct parts of credits or of licences, in order. Return None if none is stated."""
    parts = [part for notice in notices if notice for part in notice.split(SEPARATOR)]
    return SEPARATOR.join(dict.fromkeys(parts)) or None


def inherit_provenance(card: ModelCard, parent: Bundle) -> None:
    """Add the version, credits and licences of the act model of `parent`, and of its ancestors, to `card`."""
    parent_card = parent.read_model_info("acts").card
    ancestor_credit, ancestor_licence = _parse_ancestry(parent_card)
    card.credit = merge_notices(card.credit, parent_card.credit, ancestor_credit)
    card.licence = merge_notices(card.licence, parent_card.licence, ancestor_licence)
    card.settings[_ANCESTRY_KEY] = parent.version


def _parse_ancestry(card: ModelCard) -> tuple[str | None, str | None]:
    """Return the credit and the licence that release 0.2.0 stored only in a setting: `version (credit; licence)`."""
    notices = card.settings.get(_ANCESTRY_KEY, "").partition(" (")[2].removesuffix(")")
    credit, _, licence = notices.partition(SEPARATOR)
    return credit, None if licence == "None" else licence

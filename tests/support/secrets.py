"""Personal data to plant in transcripts, which no file of a bundle may contain."""

PRIVATE_TEXT = (
    "Card 4929173355018842, code QZX-77 and ９９８８７７６６, at 221 Marlinspike Road. "
    "Mail tiberius.vex@zorbmail.example, see https://files.example/quokkadocs or wombatpage.com/numbat, "
    "ask @grimblefan or dingo_rider"
)
RARE_TEXT = "My name is Ottoline Przybylski, from Llanfairfechan"
RARE_CONVERSATION_COUNT = 4
SECRETS = [
    *("4929173355018842", "99887766", "marlinspike", "tiberius", "zorbmail", "quokkadocs", "wombatpage", "numbat"),
    *("grimblefan", "dingo", "ottoline", "przybylski", "llanfairfechan"),
]


def plant_secrets(records):
    """Return `records` with `PRIVATE_TEXT` in every conversation, and `RARE_TEXT` in every turn of the first few."""
    planted = []
    seen_ids = set()
    for record in records:
        additions = [] if record["conversation_id"] in seen_ids else [PRIVATE_TEXT]
        seen_ids.add(record["conversation_id"])
        if len(seen_ids) <= RARE_CONVERSATION_COUNT:
            additions.append(RARE_TEXT)
        planted.append(record | {"text": " ".join([record["text"], *additions])})
    return planted


def find_leaked_secrets(bundle):
    """Return the `SECRETS` that occur in any file of `bundle`."""
    contents = b"\n".join(bundle.files.values()).lower()
    return [secret for secret in SECRETS if secret.encode() in contents]

"""Words that mark a turn as a request. Without transcripts, they tell a new request from an answer to the agent."""

_WORDS_BY_LANGUAGE = {
    "English": "want wanted need like looking also help find please wondering question can could",
    "Chinese": "想 要 帮 找 请 推",
    "Dutch": "wil graag nodig zoek ook helpen kunt vraag",
    "French": "veux voudrais aimerais souhaite besoin cherche recherche aussi également aider trouver pouvez pourriez",
    "German": "möchte brauche benötige suche auch helfen finden bitte können könnten frage",
    "Italian": "voglio vorrei bisogno cerco anche aiutarmi trovare può potrebbe domanda",
    "Portuguese": "quero queria gostaria preciso procuro também ajudar pode poderia pergunta",
    "Spanish": "quiero quisiera gustaría necesito busco también ayudar encontrar puede podría pregunta",
}
REQUEST_WORDS = [word for words in _WORDS_BY_LANGUAGE.values() for word in words.split()]

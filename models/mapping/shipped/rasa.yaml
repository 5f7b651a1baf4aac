# Rasa's event broker. Its records have no key unless it has `partition_by_sender: true`; see TURNSTREAM_REKEY.
# An event has its type in `event`, or in newer releases is nested under its type's name.
# A user's text that starts with / is a button's payload.
where: >-
  event == 'bot' || (!event && bot.text != null)
  || ((event == 'user' || (!event && user.text != null)) && !starts_with(text || user.text || '', '/'))
conversation_id: sender_id || conversation_id
utterance_id: message_id || user.message_id
speaker: event || (user && 'user') || 'bot'
roles: {user: customer, bot: agent}
text: not_null(text, user.text, bot.text)
end: >-
  event == 'session_started' || event == 'session_ended' || event == 'restart'
  || not_null(session_started, session_ended, restart) != null

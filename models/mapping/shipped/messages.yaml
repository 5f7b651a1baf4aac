# The `messages` or `input` of an LLM application. Prompts, reasoning, tool calls and pictures are skipped.
# A record with no ID and no key is a conversation of its own.
each: "messages || (type(input) == 'string' && [{role: 'user', content: input}]) || input"
history: true
where: item.role == 'user' || item.role == 'assistant'
conversation_id: >-
  conversation_id || thread_id || session_id || conversation.id || (type(conversation) == 'string' && conversation)
  || _origin.key || id || _origin.place
speaker: item.role
roles: {user: customer, assistant: agent}
text: item.content || item.parts || null
end: (conversation_id || thread_id || session_id || conversation || _origin.key || id) == null

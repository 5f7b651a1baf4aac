# Slack: a workspace export, the responses of conversations.history and conversations.replies, or the Events API.
# A channel is one conversation, and each thread is another. An export has one directory for each channel.
each: messages || event || @
where: >-
  item.type == 'message' && item.ts
  && contains(['none', 'bot_message', 'file_share', 'me_message', 'thread_broadcast'], item.subtype || 'none')
conversation_id: >-
  join('/', [item.channel || _origin.key || _origin.directory || _origin.file || 'slack', item.thread_ts][?@])
utterance_id: item.ts
speaker: item.user || item.username || item.bot_id
text: from_slack(item.text) || null
timestamp: item.ts

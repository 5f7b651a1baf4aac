# Deepgram: the response for a recording, or streaming messages, of which only final results count.
each: >-
  results.utterances || group_deepgram_words(results.channels)
  || (is_final && group_deepgram_words([channel]))
  || (event == 'EndOfTurn' && {transcript: transcript, start: audio_window_start}) || null
conversation_id: _origin.key || metadata.request_id || request_id || _origin.file
utterance_id: item.id
speaker: >-
  (results.channels[1] && item.channel) || (not_null(channel_index[1], `1`) > `1` && channel_index[0]) || item.speaker
text: item.transcript || null
timestamp: item.start
end: results != null || type == 'Metadata'

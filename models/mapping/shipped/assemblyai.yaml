# AssemblyAI: a completed transcript, or streaming messages, of which only finished turns count.
# A turn that is sent again with formatting has the same `turn_order`, so it is labelled once.
each: >-
  (audio_url || status == 'completed') && (utterances || group_assemblyai_words(words))
  || (end_of_turn && {transcript: transcript, speaker: speaker_label, start: words[0].start, order: turn_order})
  || null
conversation_id: _origin.key || id || _origin.file
utterance_id: item.order
speaker: item.speaker
text: item.text || item.transcript || null
timestamp: item.start
end: status == 'completed' || type == 'Termination'

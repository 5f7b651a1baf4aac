# The JSON output of Whisper, WhisperX and OpenAI's API (`segments`), whisper.cpp (`transcription`) and
# Transformers (`chunks`). One record is one recording.
each: segments || transcription || chunks
conversation_id: _origin.key || _origin.file || _origin.place
speaker: item.speaker
text: trim(item.text) || null
timestamp: not_null(item.start, item.timestamps.from, item.timestamp[0])
end: true

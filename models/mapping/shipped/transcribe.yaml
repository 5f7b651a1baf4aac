# Amazon Transcribe and its Call Analytics: a batch job's output, or streaming events, of which only final results
# count. Streaming events name no conversation, so that is the record's key or the file's name.
each: >-
  Transcript.Results || TranscriptEvent.Transcript.Results || UtteranceEvent || (JobName && Transcript)
  || results.audio_segments || group_transcribe_words(results)
where: "!item.IsPartial"
conversation_id: jobName || JobName || SessionId || _origin.file
utterance_id: item.ResultId || item.UtteranceId || item.Id || item.id
speaker: >-
  item.ChannelId || item.ParticipantRole || item.speaker_label || item.channel_label || item.speaker
  || item.Alternatives[0].Items[0].Speaker
roles: {CUSTOMER: customer, AGENT: agent}
text: item.Alternatives[0].Transcript || item.Transcript || item.Content || item.transcript
timestamp: item.StartTime || item.BeginOffsetMillis || item.start_time || item.start
end: jobName != null || JobName != null

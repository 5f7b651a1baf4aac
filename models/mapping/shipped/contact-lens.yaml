# Amazon Connect Contact Lens: real-time segment streams, and the analysis file of a finished contact.
# `Utterance` segments are partial results, and are skipped.
each: Segments[].Transcript || Transcript
conversation_id: ContactId || CustomerMetadata.ContactId
utterance_id: item.Id
speaker: item.ParticipantRole || item.ParticipantId
roles: {CUSTOMER: customer, AGENT: agent, CUSTOM_BOT: agent, SYSTEM: agent, SUPERVISOR: agent}
text: item.Content
timestamp: item.Time.AbsoluteTime || item.AbsoluteTime || item.BeginOffsetMillis
end: >-
  (EventType || StreamingEventType) == 'COMPLETED' || (EventType || StreamingEventType) == 'FAILED'
  || JobStatus == 'COMPLETED'

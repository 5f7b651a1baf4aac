"""The default method. The topic list seeds an HMM, EM on transcripts trains it, and a `TopicFilter` serves it."""

"""Record decoding, with an optional mapping for records of another schema.

Input: one deserialized record and, optionally, a YAML mapping file.
Output: zero or more validated utterances. `decoder.RecordDecoder` is the entry point for files, `Labeler` and Kafka.
"""

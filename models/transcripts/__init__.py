"""Reading of transcript files.

Input: the path of a file or a directory, or `-` for standard input, and optionally a `RecordMapper`.
Output: batches of `ParsedRecord`. `reader.TranscriptReader` is the entry point.
"""

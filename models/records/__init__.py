"""Input and output record types.

Input: JSON bytes or decoded values. Output: validated `Utterance` structs, and the types and schemas of output events.
"""

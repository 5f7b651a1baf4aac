"""Suggestions for the topic list, for `turnstream-train keywords`.

Input: transcripts, and optionally a topic list.
Output: a proposed list of contact reasons, or ranked fixes for the given one.
"""

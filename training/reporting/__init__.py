"""Support-desk reporting, for `turnstream-train report`.

Input: a model, and transcripts with optional timestamps and kept fields.
Output: contact reasons, their trends and emerging subjects, as one HTML page or as JSON.
"""

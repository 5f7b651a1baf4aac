"""Model evaluation.

Input: a loaded model, a corpus with or without gold labels, and optionally a baseline model.
Output: scores, and an EvaluationReport rendered as text, JSON or HTML.
"""

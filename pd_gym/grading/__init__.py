"""The grader interface and the retry policy."""
